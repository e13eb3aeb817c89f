//! The signed tokens in turno's reply addresses and Message-IDs, which connect a reply to the mail
//! that it answers.

use std::sync::LazyLock;

use regex_lite::Regex;
use turno_model::ids::{JobId, TicketId};

/// What a mail is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    Ticket(TicketId),
    /// A ticket's internal notes.
    Notes(TicketId),
    Job(JobId),
    /// Any other mail from turno.
    Other,
}

/// A verified token. Whoever presents it has seen a mail about its topic that went to its
/// recipient.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplyToken {
    pub topic: Topic,
    recipient_hash: String,
}

/// Finds a token, and the character that joins it to an address or a Message-ID.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)([+.]?)([tnjo]\d+-[0-9a-f]{10}-[0-9a-f]{20})").expect("the tests use it")
});

/// Removes all tokens from a text. Mail programs quote the reply address, and whoever read a token
/// there could write as its recipient.
pub fn without_tokens(text: &str) -> String {
    // A text too long to search becomes an attachment, of which only the start is shown.
    let (start, rest) = text.split_at(text.floor_char_boundary(1 << 20));
    TOKEN.replace_all(start, "").into_owned() + rest
}

/// Signs and verifies tokens with a key that is derived from the cluster's secret.
pub struct Signer([u8; 32]);

impl Signer {
    pub fn new(secret: &str) -> Self {
        Self(blake3::derive_key("turno mail tokens", secret.as_bytes()))
    }

    /// Returns the first `digits` hex digits of a text's keyed hash.
    pub fn mac(&self, text: &str, digits: usize) -> String {
        blake3::keyed_hash(&self.0, text.as_bytes()).to_hex()[..digits].to_owned()
    }

    fn recipient_hash(&self, address: &str) -> String {
        self.mac(&format!("to {}", address.to_lowercase()), 10)
    }

    /// Returns a token of the form `t12-RECIPIENT-SIGNATURE`. Mail that was already sent has these:
    /// never change how they are made.
    pub fn sign(&self, topic: Topic, address: &str) -> String {
        let (prefix, number) = match topic {
            Topic::Ticket(id) => ('t', id.0),
            Topic::Notes(id) => ('n', id.0),
            Topic::Job(id) => ('j', id.0),
            Topic::Other => ('o', 0),
        };
        let claim = format!("{prefix}{number}-{}", self.recipient_hash(address));
        format!("{claim}-{}", self.mac(&claim, 20))
    }

    /// Verifies the token before the `@` of an address or a Message-ID. It ignores case, which some
    /// servers change.
    pub fn read(&self, written: &str) -> Option<ReplyToken> {
        let token = written
            .rsplit_once('@')?
            .0
            .rsplit(['+', '.'])
            .next()?
            .to_ascii_lowercase();
        let (claim, signature) = token.rsplit_once('-')?;
        // Unlike strings, hashes are compared in constant time.
        let expected = self.mac(claim, 20);
        if blake3::hash(signature.as_bytes()) != blake3::hash(expected.as_bytes()) {
            return None;
        }

        let (topic, recipient_hash) = claim.split_once('-')?;
        let (prefix, number) = topic.split_at_checked(1)?;
        let topic = match (prefix, number.parse().ok()?) {
            ("t", id) => Topic::Ticket(TicketId(id)),
            ("n", id) => Topic::Notes(TicketId(id)),
            ("j", id) => Topic::Job(JobId(id)),
            _ => Topic::Other,
        };
        Some(ReplyToken {
            topic,
            recipient_hash: recipient_hash.to_owned(),
        })
    }

    /// Replaces the tokens in a mail's headers that were issued for one address with those for
    /// another.
    pub fn reissue_tokens(&self, headers: &str, old_address: &str, new_address: &str) -> String {
        let reissue = |found: &regex_lite::Captures| match self.read(&format!("{}@", &found[2])) {
            Some(token) if self.was_issued_for(&token, old_address) => {
                format!("{}{}", &found[1], self.sign(token.topic, new_address))
            }
            _ => found[0].to_owned(),
        };
        TOKEN.replace_all(headers, reissue).into_owned()
    }

    /// Returns whether the token was issued for this address.
    pub fn was_issued_for(&self, token: &ReplyToken, address: &str) -> bool {
        token.recipient_hash == self.recipient_hash(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_read_back_in_any_case_and_no_altered_one_is() {
        let signer = Signer::new("secret");
        let topic = Topic::Notes(TicketId(12));
        let written = signer.sign(topic, "Ann@example.org");
        insta::assert_snapshot!(written);
        let token = signer
            .read(&format!("HELP+{}@lab", written.to_uppercase()))
            .unwrap();
        assert!(
            token.topic == topic
                && signer.was_issued_for(&token, "ann@example.org")
                && !signer.was_issued_for(&token, "bob@example.org")
        );
        for altered in [
            written.replacen('n', "t", 1),
            written.replacen("12", "13", 1),
            written[..20].to_owned(),
            "é-é".into(),
        ] {
            assert_eq!(signer.read(&format!("1.{altered}@lab")), None);
        }
        assert_eq!(
            without_tokens(&format!("<help+{written}@lab> wrote")),
            "<help@lab> wrote"
        );
        assert_eq!(
            Signer::new("other").read(&format!("help+{written}@lab")),
            None
        );
    }
}
