//! The bounds on an image and on a pull. `docs/admin/images.md` states them.

use std::time::Duration;

/// The size of a manifest, an index or an image's configuration.
pub const DOCUMENT_BYTES_MAX: u64 = 4 << 20;
pub const LAYERS_MAX: usize = 256;
/// The size of all of an image's environment variables.
pub const ENVIRONMENT_BYTES_MAX: usize = 256 << 10;

/// The size of a layer as it is downloaded.
pub const LAYER_BYTES_MAX: u64 = 20 << 30;
/// The size of a layer's files.
pub const UNPACKED_LAYER_BYTES_MAX: u64 = 32 << 30;
/// The number of files, directories and links in a layer, and in an image.
pub const FILES_MAX: u64 = if cfg!(test) { 1000 } else { 1_000_000 };
/// The size of the names and link targets in a layer, and in all layers of an image.
pub const NAMES_BYTES_MAX: u64 = 256 << 20;
/// How deeply directories may be nested.
pub const DEPTH_MAX: usize = 128;

/// The least that a file or a directory counts for in the cache.
pub const BLOCK_BYTES: u64 = 4096;
/// What a pull leaves free on the cache's disk, for the node's jobs and its spool.
pub const FREE_MIB_MIN: u64 = 256;
/// The memory of a helper. The other limits keep a helper well below it.
pub const HELPER_BYTES_MAX: u64 = 2 << 30;

/// How long the fetcher may take to answer, or to deliver the next [`PERIOD_BYTES_MIN`].
pub const ANSWER_TIME_MAX: Duration = Duration::from_secs(if cfg!(test) { 5 } else { 30 });
/// The least that a download must deliver in each [`ANSWER_TIME_MAX`].
pub const PERIOD_BYTES_MIN: u64 = 256 << 10;
