//! Subjects written in Python, run by a long-lived child process.

use super::SubjectOptions;
use crate::call::{Subject, SubjectError};

/// Starts the interpreter and imports the subject. Only a worker calls this.
pub fn open(_options: &SubjectOptions) -> Result<Box<dyn Subject>, SubjectError> {
    Err(SubjectError::Environment("this build has no Python subjects".into()))
}
