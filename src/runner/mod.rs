//! The supervisor and its workers: select, batch, shrink. Emits events and never prints.
