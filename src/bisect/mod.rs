//! The search for the commit or release that caused a failure.
