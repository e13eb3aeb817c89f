//! The guests' side of MPI, as file names and their text.

/// The headers, which programs and [`SOURCES`] can include.
pub const HEADERS: &[(&str, &str)] = &[
    ("mpi.h", include_str!("../runtime/mpi/mpi.h")),
    (
        "mpi-constants.h",
        include_str!("../runtime/mpi/mpi-constants.h"),
    ),
    (
        "mpi-uncovered.h",
        include_str!("../runtime/mpi/mpi-uncovered.h"),
    ),
];

/// The C sources. They are joined in this order, and compiled as one file.
pub const SOURCES: &[&str] = &[
    include_str!("../runtime/mpi/runner.c"),
    include_str!("../runtime/mpi/tables.c"),
    include_str!("../runtime/mpi/waiting.c"),
    include_str!("../runtime/mpi/operations.c"),
    include_str!("../runtime/mpi/attributes.c"),
    include_str!("../runtime/mpi/info.c"),
    include_str!("../runtime/mpi/error-handlers.c"),
    include_str!("../runtime/mpi/environment.c"),
    include_str!("../runtime/mpi/datatypes.c"),
    include_str!("../runtime/mpi/communicators.c"),
    include_str!("../runtime/mpi/windows.c"),
    include_str!("../runtime/mpi/forwarded.c"),
];
