//! Finds and installs the libraries that guests are built with.

/// Where the toolchain is installed for all of a machine's users.
pub const SYSTEM_DIRECTORY: &str = "/usr/local/lib/turno/toolchain-1";
