//! Collects expanded text into fields, which become a command's arguments.

use turno_model::bytes::ByteString;

use crate::commands::internal::script::limits::{LimitExceeded, check_expansion};

/// One byte of a field. Only a byte outside quotes can be special in a pattern.
#[derive(Clone, Copy)]
pub struct FieldByte {
    pub byte: u8,
    pub is_quoted: bool,
}

pub type Field = Vec<FieldByte>;

/// Where a text comes from, which decides whether it is split and whether it can be a pattern.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// The script has it outside quotes.
    Typed,
    /// It is the result of an expansion outside quotes.
    Expanded,
    Quoted,
}

#[derive(Default)]
pub struct Fields {
    finished: Vec<Field>,
    /// `None` until something, even empty quotes, has begun a field.
    current: Option<Field>,
    splits: bool,
    bytes: usize,
}

impl Fields {
    /// Returns a collector that splits the results of expansions at white space.
    pub fn splitting() -> Self {
        Self {
            splits: true,
            ..Self::default()
        }
    }

    /// Returns a collector that keeps all text in one field.
    pub fn joining() -> Self {
        Self::default()
    }

    pub fn push(&mut self, text: &[u8], origin: Origin) -> Result<(), LimitExceeded> {
        let is_quoted = origin == Origin::Quoted;
        self.bytes += text.len();
        check_expansion(self.finished.len(), self.bytes)?;
        if is_quoted {
            self.current.get_or_insert_default();
        }
        for &byte in text {
            if self.splits && origin == Origin::Expanded && b" \t\n".contains(&byte) {
                self.end_field();
            } else {
                let field = self.current.get_or_insert_default();
                field.push(FieldByte { byte, is_quoted });
            }
        }
        Ok(())
    }

    /// Adds the values of `"$@"` or of an array, each as a field of its own.
    pub fn push_each(
        &mut self,
        values: &[ByteString],
        origin: Origin,
    ) -> Result<(), LimitExceeded> {
        for (position, value) in values.iter().enumerate() {
            if position > 0 && self.splits {
                self.end_field();
            } else if position > 0 {
                self.push(b" ", origin)?;
            }
            self.push(value, origin)?;
        }
        Ok(())
    }

    pub fn end_field(&mut self) {
        self.finished.extend(self.current.take());
    }

    pub fn finish(mut self) -> Vec<Field> {
        self.end_field();
        self.finished
    }
}

pub fn text_of(field: &[FieldByte]) -> ByteString {
    ByteString(field.iter().map(|it| it.byte).collect())
}
