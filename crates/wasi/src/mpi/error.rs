//! The ways in which an MPI call fails.

use std::ffi::c_int;
use std::io;

use nix::errno::Errno;

const INSTALL_HINT: &str =
    "ask an admin to install MPICH (Debian: libmpich12), or to set mpi_library under [worker]";

/// Why `MPI_Init` fails, which always ends the guest.
#[derive(Debug, thiserror::Error)]
pub enum InitError {
    #[error("this node's MPI library cannot be loaded ({0}); {INSTALL_HINT}")]
    Load(libloading::Error),
    #[error("this node's MPI library lacks MPICH's ABI; {INSTALL_HINT}")]
    WrongAbi,
    #[error("this node's MPI library does not start")]
    Start,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    System(#[from] Errno),
}

/// MPI's error classes, numbered as in the library and in the guests' `mpi.h`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorClass {
    Buffer = 1,
    Count = 2,
    Type = 3,
    Tag = 4,
    Comm = 5,
    Rank = 6,
    Root = 7,
    Group = 8,
    Op = 9,
    Topology = 10,
    Dims = 11,
    Argument = 12,
    Truncate = 14,
    Other = 15,
    Request = 19,
    NoMem = 34,
    NotSame = 35,
    UnsupportedOperation = 44,
    Win = 45,
    LockType = 47,
    RmaSync = 50,
    Disp = 52,
    Assert = 53,
    RmaRange = 55,
    RmaShared = 57,
}

/// Why a call failed, which decides whether the guest may continue.
#[derive(Debug)]
pub enum MpiError {
    /// A check refused the call before it reached the library. The guest's error handler applies.
    Invalid(ErrorClass, String),
    /// The library returned this error code. The guest's error handler applies.
    Library(c_int),
    /// The library returned this error code from a collective. Any other ranks are now out of step,
    /// so none may continue.
    Collective(c_int),
    /// The guest ends with this trap or exit, whatever its error handler is.
    Fatal(wasmtime::Error),
}

pub type MpiResult<T = ()> = Result<T, MpiError>;

/// Returns [`MpiError::Invalid`] from the enclosing function unless a condition holds. The other
/// arguments are a variant of [`ErrorClass`], and a message to format.
macro_rules! require {
    ($condition:expr, $class:ident, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            let class = $crate::mpi::error::ErrorClass::$class;
            return Err($crate::mpi::error::MpiError::Invalid(class, format!($($message)+)));
        }
    }};
}
pub(super) use require;

/// What a function of the library returns: zero, or an error code.
#[must_use]
#[repr(transparent)]
pub struct ReturnCode(pub c_int);

impl ReturnCode {
    pub fn is_success(&self) -> bool {
        self.0 == 0
    }

    /// Converts the result of a call that involves no collective communication.
    pub fn check(self) -> MpiResult {
        if !self.is_success() {
            return Err(MpiError::Library(self.0));
        }
        Ok(())
    }

    /// Converts the result of a collective.
    pub fn check_collective(self) -> MpiResult {
        if !self.is_success() {
            return Err(MpiError::Collective(self.0));
        }
        Ok(())
    }
}
