//! Computes the digests by which images name their parts.

use std::io::{self, Read};

use ring::digest::{Context, SHA256};
use turno_model::image::ImageDigest;

/// Returns the digest of some bytes.
pub fn of_bytes(bytes: &[u8]) -> ImageDigest {
    let mut context = Context::new(&SHA256);
    context.update(bytes);
    finish(context)
}

/// Reads to the end, and returns the digest of what was read.
pub fn of_reader(mut reader: impl Read) -> io::Result<ImageDigest> {
    let mut context = Context::new(&SHA256);
    let mut buffer = vec![0; 256 << 10];
    loop {
        let count = reader.read(&mut buffer)?;
        if count == 0 {
            return Ok(finish(context));
        }
        context.update(&buffer[..count]);
    }
}

fn finish(context: Context) -> ImageDigest {
    let digest = context.finish();
    ImageDigest(digest.as_ref().try_into().expect("SHA-256 has 32 bytes"))
}
