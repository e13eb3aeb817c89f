//! Keeps records on disk, and returns them in order of job id.
//!
//! The files have no names, so nothing is left of them however the process ends.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::{Error, Result};

/// The number of consecutive ids whose records are counted together.
const BLOCK_IDS: i64 = 4096;
/// About how many entries are sorted in memory at once.
const SORTED_ENTRIES_MAX: u64 = 1 << 18;

/// Where the record of one run of a job is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub id: i64,
    offset: i64,
    length: i64,
}

pub struct Spool {
    records: BufWriter<File>,
    records_bytes: i64,
    /// The three numbers of each [`Entry`].
    entries: BufWriter<File>,
    /// How many records each block of ids has.
    block_sizes: BTreeMap<i64, u64>,
    count: u64,
    highest_id: i64,
}

impl Spool {
    pub fn create(directory: &Path) -> Result<Self> {
        let create = || {
            let file = tempfile::tempfile_in(directory).map_err(Error::Spool)?;
            Ok::<_, Error>(BufWriter::with_capacity(1 << 16, file))
        };
        Ok(Self {
            records: create()?,
            records_bytes: 0,
            entries: create()?,
            block_sizes: BTreeMap::new(),
            count: 0,
            highest_id: 0,
        })
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn highest_id(&self) -> i64 {
        self.highest_id
    }

    /// Adds a record. None can be added once reading has begun.
    pub fn push(&mut self, id: i64, record: &[u8]) -> Result<()> {
        let length = record.len() as i64;
        self.records.write_all(record).map_err(Error::Spool)?;
        let entry = [id, self.records_bytes, length].map(i64::to_le_bytes);
        let written = self.entries.write_all(entry.as_flattened());
        written.map_err(Error::Spool)?;

        self.records_bytes += length;
        *self.block_sizes.entry(id / BLOCK_IDS).or_default() += 1;
        self.count += 1;
        self.highest_id = self.highest_id.max(id);
        Ok(())
    }

    /// Returns ascending ranges of ids that have all records, and few enough each to be sorted.
    pub fn id_ranges(&self) -> Vec<Range<i64>> {
        let mut ranges: Vec<Range<i64>> = Vec::new();
        let mut size = 0;
        for (block, block_size) in &self.block_sizes {
            let ids = block * BLOCK_IDS..(block + 1) * BLOCK_IDS;
            size += block_size;
            match ranges.last_mut() {
                Some(last) if size <= SORTED_ENTRIES_MAX => last.end = ids.end,
                _ => {
                    ranges.push(ids);
                    size = *block_size;
                }
            }
        }
        ranges
    }

    /// Returns the entries in a range of ids, in order.
    pub fn entries(&mut self, ids: &Range<i64>) -> Result<Vec<Entry>> {
        self.read_entries(ids).map_err(Error::Spool)
    }

    fn read_entries(&mut self, ids: &Range<i64>) -> io::Result<Vec<Entry>> {
        self.records.flush()?;
        self.entries.rewind()?;
        let mut reader = BufReader::with_capacity(1 << 16, self.entries.get_ref());
        let mut entries = Vec::new();
        let mut numbers = [[0; 8]; 3];
        for _ in 0..self.count {
            reader.read_exact(numbers.as_flattened_mut())?;
            let [id, offset, length] = numbers.map(i64::from_le_bytes);
            if ids.contains(&id) {
                entries.push(Entry { id, offset, length });
            }
        }
        entries.sort_unstable();
        Ok(entries)
    }

    pub fn record(&self, entry: Entry) -> Result<Vec<u8>> {
        let mut record = vec![0; entry.length as usize];
        let file = self.records.get_ref();
        let read = file.read_exact_at(&mut record, entry.offset as u64);
        read.map_err(Error::Spool)?;
        Ok(record)
    }
}
