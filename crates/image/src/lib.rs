//! Brings container images onto a node, and keeps them in a cache.
//!
//! The worker owns the [`Cache`], but reads nothing that comes from outside. Each [`Pull`] has two
//! helper processes for that. The *fetcher* is the job's user: it reads their credentials and
//! archives, and talks to the registry. The *unpacker* is `nobody`: it verifies and unpacks layers.
//! Neither can enter the cache, so each gets only the descriptors that it needs.
//!
//! | module | owns |
//! | --- | --- |
//! | `pull` | the steps from a name to an unpacked image, and who may use a cached layer |
//! | `cache` | the cache's directory, its records, and eviction |
//! | `helper` | starting helpers, and the requests to them |
//! | `fetcher` | registries, credentials, archives and manifests |
//! | `unpacker` | checking a layer's entries, and merging layers into one directory |
//! | `compression`, `sha256` | reading gzip and zstd; computing digests |
//! | `limits`, `error` | the bounds on an image and a pull; why a pull has failed |

mod cache;
mod compression;
mod error;
mod fetcher;
mod helper;
mod limits;
mod pull;
mod sha256;
#[cfg(test)]
mod tests;
mod unpacker;

pub use self::cache::{Cache, CachedImage};
pub use self::error::ImageError;
pub use self::helper::{HelperKind, Helpers, run_helper};
pub use self::pull::Pull;
