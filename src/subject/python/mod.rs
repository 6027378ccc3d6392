//! Subjects written in Python, run by a long-lived child process. `adapters/` is its side.

mod batch;
mod interpreter;
mod source;

pub(crate) use source::built_in_policy;

use super::SubjectOptions;
use super::declared::{Declared, names};
use crate::call::{
    Attachment, Case, Description, Failure, Outcome, Placement, Step, Subject, SubjectError,
};
use batch::Batch;
use interpreter::Interpreter;
use serde::Deserialize;
use serde_json::{Value, json};
use source::Source;
use std::collections::BTreeMap;
use std::sync::mpsc;

const DOES_NOT_FIT: &str = "Python's answer does not fit the calls that it was sent";

struct PythonSubject {
    interpreter: Interpreter,
    description: Description,
    options: SubjectOptions,
}

/// Starts the interpreter and imports the subject. Only a worker calls this.
pub fn open(options: &SubjectOptions) -> Result<Box<dyn Subject>, SubjectError> {
    Ok(Box::new(start(options)?))
}

fn start(options: &SubjectOptions) -> Result<PythonSubject, SubjectError> {
    let source = Source::find(&options.subject)?;
    options.refuse_native_ones()?;
    let mut interpreter = Interpreter::start(options)?;
    let cache = crate::device::bytecode_folder(options.private_cache.as_deref());
    let request = json!({
        "name": options.subject,
        "path": source.path,
        "on": options.on.to_string(),
        "functions": names::functions(),
        "bytecode": cache.as_ref().and_then(|folder| folder.to_str()),
    });
    let declared: Declared =
        interpreter.open(&source.modules(), &request).map_err(|error| match error {
            // The supervisor reports a loss at this point as one of the environment, and adds
            // what Python printed, which is all that an old or broken interpreter leaves.
            SubjectError::Lost(how) => SubjectError::Lost(format!(
                "it does not import: {how}\n\
                 hint: --python must name a working Python 3.9 or newer, with NumPy"
            )),
            other => other,
        })?;
    let description = declared
        .describe(options, source.path, source.policy)
        .map_err(|problem| SubjectError::Usage(format!("{}: {problem}", options.subject)))?;
    Ok(PythonSubject { interpreter, description, options: options.clone() })
}

impl PythonSubject {
    /// Asks for text files about `steps`, by suffix.
    fn files(&mut self, steps: &[Step], request: Value) -> Vec<Attachment> {
        #[derive(Deserialize)]
        struct Files {
            files: BTreeMap<String, String>,
        }
        let batch = Batch::new(steps, &self.description);
        let files = self.interpreter.ask::<Files>(&batch.request(request), &batch.pieces());
        let files = files.map(|(reply, _)| reply.files).unwrap_or_else(|error| {
            // The failure itself is still reported, and this goes into the subject's output.
            eprintln!("cannot write a reproducer: {error}");
            // Python has ended, and the next check must not take the blame.
            if let Ok(fresh) = start(&self.options) {
                self.interpreter = fresh.interpreter;
            }
            BTreeMap::new()
        });
        files
            .into_iter()
            .map(|(suffix, text)| Attachment { suffix, content: text.into() })
            .collect()
    }
}

impl Subject for PythonSubject {
    fn description(&self) -> &Description {
        &self.description
    }

    fn run(&mut self, steps: &[Step], placement: Placement) -> Result<Vec<Outcome>, SubjectError> {
        let (Interpreter { requests, replies }, subject) =
            (&mut self.interpreter, &self.description);
        let (sender, sent) = mpsc::channel();
        // While Python makes the calls of one part, the next is packed and the last is unpacked.
        let send = move || {
            for part in batch::parts(steps) {
                let (separate, place) =
                    (placement == Placement::Separate, [part.start, steps.len()]);
                let batch = Batch::new(&steps[part], subject);
                let request = json!({"wanted": "outcomes", "separate": separate, "place": place});
                let written = requests.send(&batch.request(request), &batch.pieces());
                // If Python has died, reading says how.
                if sender.send(batch).is_err() || written.is_err() {
                    break;
                }
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(send);
            let mut outcomes = Vec::with_capacity(steps.len());
            while outcomes.len() < steps.len() {
                let answered = replies.receive().and_then(|(reply, bytes)| {
                    let own = sent.recv().ok().and_then(|batch| batch.outcomes(reply, &bytes));
                    own.ok_or_else(|| SubjectError::Lost(DOES_NOT_FIT.into()))
                });
                outcomes.extend(answered.inspect_err(|_| replies.kill())?);
            }
            Ok(outcomes)
        })
    }

    fn attachments(&mut self, case: &Case, failure: &Failure) -> Vec<Attachment> {
        let steps = case.clone().into_closed_steps();
        let script = json!({"wanted": "script", "failure": failure, "lead_in": case.lead_in});
        let mut files = self.files(&steps, script);
        // Finding the kernels makes the calls again, which a crash or a hang forbids.
        if !failure.is_fatal() {
            files.extend(self.files(&steps, json!({"wanted": "kernels"})));
        }
        files
    }
}
