//! `ulpwise list`.

use super::exit::{Error, Exit};
use super::output::{note, say};
use super::run::{check_shapes, select};
use super::target::Target;
use crate::call::{Description, Shape};
use crate::check::Profile;
use crate::device::DeviceName;
use crate::ops;
use crate::runner::{Selection, Session};
use crate::subject::native;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// Prefixes of check ids, or globs whose * also crosses /
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// List the checks of this profile
    #[arg(long, env = "ULPWISE_PROFILE", value_enum, ignore_case = true, default_value_t)]
    profile: Profile,
    /// List the checks of these extents too, as for `run`
    #[arg(long = "shape", value_name = "NAME=SIZE,...")]
    shapes: Vec<Shape>,
    /// Say after each id what the check generates, and why it would be skipped
    #[arg(long)]
    explain: bool,
    /// List the faults that --fault can plant, name first
    #[arg(long)]
    faults: bool,
    #[command(flatten)]
    target: Target,
}

fn list_faults(filters: &[String]) -> Result<Exit, Error> {
    let selection = Selection(filters.to_vec());
    let of_checks = native::faults().into_iter().map(|fault| (fault.operation.name(), fault));
    let of_burn = native::burn_faults().into_iter().map(|fault| ("burn", fault));
    let mut faults: Vec<_> = of_checks.chain(of_burn).collect();
    faults.retain(|(caught_by, fault)| {
        selection.matches(&fault.name) || selection.matches(caught_by)
    });
    let width = faults.iter().map(|(_, fault)| fault.name.len()).max().ok_or_else(|| {
        Error::new(Exit::NothingJudged, "no fault matches\nhint: `ulpwise list --faults` shows all")
    })?;
    for (caught_by, fault) in faults {
        say(&format!("{:width$}  {caught_by:7}  {}", fault.name, fault.about));
    }
    Ok(Exit::Passed)
}

pub(super) fn main(arguments: &Arguments) -> Result<Exit, Error> {
    let Arguments { filters, profile, shapes, target, .. } = arguments;
    if arguments.faults {
        return list_faults(filters);
    }
    let checks = if target.subject == native::NAME && target.on == DeviceName::Auto {
        let mut any_device = Description { variants: native::catalogue(), ..Default::default() };
        ops::sizes::add_shapes(&mut any_device, shapes);
        ops::checks(&any_device.variants, *profile)
    } else {
        let mut prepared = target.prepare(false)?;
        prepared.launch.subject.shapes = shapes.clone();
        let session = Session::open(&prepared.launch)?;
        session.subject.notices.iter().for_each(|notice| note(notice));
        session.checks(*profile)
    };
    check_shapes(&checks, filters, shapes)?;
    for check in select(checks, filters)? {
        say(&check.id());
        if arguments.explain {
            say(&format!(
                "    {}\n    Its rules and their reasons: ulpwise explain {}/{}",
                check.family.about, check.variant.operation, check.family.name
            ));
            check.skip_reason().inspect(|reason| say(&format!("    Skipped: {reason}")));
        }
    }
    Ok(Exit::Passed)
}
