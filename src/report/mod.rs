//! Reports for people and for programs.

mod folder;
mod model;
mod progress;
pub mod terminal;

pub use folder::{Folder, FolderError};
pub use model::{CheckRecord, Environment, Report};
pub use progress::Progress;
