//! Python subjects, through the command line.
