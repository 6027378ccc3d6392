"""Why a subject can run nothing more."""

import traceback


class SubjectError(Exception):
    """`kind` names the variant of the Rust `SubjectError`."""

    kind = "Lost"


class UsageError(SubjectError):
    """The subject's file or the command line asks for something that does not exist."""

    kind = "Usage"


class SetupError(SubjectError):
    """A library or a device is missing. The text names the remedy."""

    kind = "Environment"


def describe(error: BaseException) -> str:
    """The traceback, from the subject's first frame on."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__", "").startswith(
        ("ulpwise_worker", "importlib", "_frozen_importlib", "__main__")
    ):
        trace = trace.tb_next
    return "".join(traceback.format_exception(type(error), error, trace)).rstrip()
