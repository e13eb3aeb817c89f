//! Follows the frames of a WebSocket (RFC 6455), to tell messages from pings and pongs. A server
//! sends those to a forgotten tab for ever.

/// The position in the frames that go one way.
#[derive(Default)]
pub struct FrameScanner {
    /// The bytes of the next header that have arrived.
    header: Vec<u8>,
    payload_left: u64,
    is_in_message: bool,
}

impl FrameScanner {
    /// Takes the stream's next bytes, and returns whether any of them belongs to a message.
    pub fn has_message(&mut self, mut bytes: &[u8]) -> bool {
        let mut has_message = false;
        while let Some((&byte, rest)) = bytes.split_first() {
            if self.payload_left > 0 {
                let count = self.payload_left.min(bytes.len() as u64);
                self.payload_left -= count;
                bytes = &bytes[count as usize..];
            } else {
                self.add_to_header(byte);
                bytes = rest;
            }
            has_message |= self.is_in_message;
        }
        has_message
    }

    fn add_to_header(&mut self, byte: u8) {
        if self.header.is_empty() {
            // The opcodes of control frames have this bit.
            self.is_in_message = byte & 0x08 == 0;
        }
        self.header.push(byte);
        if let Some(length) = payload_length(&self.header) {
            self.payload_left = length;
            self.header.clear();
        }
    }
}

/// Returns the length of a frame's payload, or `None` if its header is not complete.
fn payload_length(header: &[u8]) -> Option<u64> {
    let [_, second, rest @ ..] = header else {
        return None;
    };
    let mask_bytes = if second & 0x80 == 0 { 0 } else { 4 };
    let (length, length_bytes) = match second & 0x7f {
        126 => (u16::from_be_bytes(*rest.first_chunk()?).into(), 2),
        127 => (u64::from_be_bytes(*rest.first_chunk()?), 8),
        length => (length.into(), 0),
    };
    (rest.len() == length_bytes + mask_bytes).then_some(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pings_are_told_from_messages_however_the_bytes_are_split() {
        let ping = vec![0x89, 0x02, 0x81, 0x81];
        let masked_pong = vec![0x8a, 0x81, 1, 2, 3, 4, 0x81];
        let long = [&[0x82, 126, 0x01, 0x00][..], &[0x89; 256]].concat();
        let longest = [&[0x82, 0xff, 0, 0, 0, 0, 0, 1, 0, 0][..], &[0x89; 65540]].concat();
        for piece_bytes in [1, 3, 100_000] {
            let mut scanner = FrameScanner::default();
            for (frame, is_message) in [
                (&ping, false),
                (&long, true),
                (&masked_pong, false),
                (&longest, true),
                (&ping, false),
            ] {
                for piece in frame.chunks(piece_bytes) {
                    assert_eq!(scanner.has_message(piece), is_message);
                }
            }
        }
    }
}
