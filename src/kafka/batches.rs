//! Picks the records that count from a broker's answer. The answer also has the records of aborted
//! transactions, the markers that end transactions, and perhaps the start of a further batch.

use std::collections::HashSet;

use bytes::Bytes;
use kafka_protocol::records::RecordBatchDecoder;
use ranlake_base::RangeSet;

pub struct Record {
    pub offset: i64,
    /// The time that the producer gave it, in milliseconds since 1970.
    pub millis: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
}

/// What a partition has from one offset up to just before `next`.
pub struct Fetched {
    pub records: Vec<Record>,
    pub next: i64,
    /// The offsets whose records compaction has removed.
    pub removed: RangeSet,
}

/// The parts of a batch's header that the decoder keeps to itself, or gives only with a record.
struct BatchHeader {
    length: usize,
    first: i64,
    last: i64,
    is_transactional: bool,
    is_marker: bool,
    producer: i64,
}

impl BatchHeader {
    /// `None` unless `bytes` start with a whole batch.
    fn read(bytes: &[u8]) -> Option<Self> {
        let long = |at: usize| Some(i64::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
        let int = |at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
        let (first, length, flags) = (long(0)?, 12 + int(8)? as usize, *bytes.get(22)?);
        let (is_transactional, is_marker) = (flags & 0x10 != 0, flags & 0x20 != 0);
        let last = first.saturating_add(int(23)?.into());
        Some(Self { length, first, last, is_transactional, is_marker, producer: long(43)? })
            .filter(|_| length <= bytes.len())
    }
}

/// `aborted` has the first offset and the producer of each aborted transaction in `bytes`.
pub fn committed(
    mut bytes: Bytes,
    from: i64,
    mut aborted: Vec<(i64, i64)>,
) -> Result<Fetched, String> {
    let (mut records, mut next, mut present, mut aborting) =
        (Vec::new(), from, Vec::new(), HashSet::new());
    while let Some(header) = BatchHeader::read(&bytes) {
        let mut batch = bytes.split_to(header.length);
        aborting.extend(aborted.extract_if(.., |own| own.0 <= header.last).map(|own| own.1));
        if header.is_marker || header.is_transactional && aborting.contains(&header.producer) {
            aborting.retain(|producer| !header.is_marker || *producer != header.producer);
            present.push(header.first..=header.last);
        } else {
            let decoded = RecordBatchDecoder::decode(&mut batch);
            let decoded = decoded
                .map_err(|error| format!("the records from {} on: {error}", header.first))?;
            for own in decoded.records.into_iter().filter(|own| own.offset >= from) {
                present.push(own.offset..=own.offset);
                records.push(Record {
                    offset: own.offset,
                    millis: own.timestamp,
                    key: own.key,
                    value: own.value,
                });
            }
        }
        next = next.max(header.last.saturating_add(1));
    }
    let spanned: RangeSet = (next > from).then(|| from..=next - 1).into_iter().collect();
    Ok(Fetched { records, next, removed: spanned.difference(&present.into_iter().collect()) })
}

/// One batch of `(key, value)`, outside any transaction.
pub fn encode(records: Vec<(Bytes, Bytes)>, millis: i64) -> Result<Bytes, String> {
    use kafka_protocol::records::{
        self, Compression, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
    };
    let record = |((key, value), place): (_, i32)| records::Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: records::NO_PARTITION_LEADER_EPOCH,
        producer_id: records::NO_PRODUCER_ID,
        producer_epoch: records::NO_PRODUCER_EPOCH,
        timestamp_type: TimestampType::Creation,
        offset: place.into(),
        // The encoder starts a new batch wherever the sequence does not rise with the offset.
        sequence: records::NO_SEQUENCE + place,
        timestamp: millis,
        key: Some(key),
        value: Some(value),
        headers: Default::default(),
    };
    let (records, mut batch) =
        (Vec::from_iter(records.into_iter().zip(0..).map(record)), bytes::BytesMut::new());
    let options = RecordEncodeOptions { version: 2, compression: Compression::None };
    RecordBatchEncoder::encode(&mut batch, &records, &options)
        .map_err(|error| error.to_string())?;
    Ok(batch.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(first: i64, count: usize) -> Vec<u8> {
        let batch = encode(vec![("key".into(), "value".into()); count], 0).unwrap();
        [&first.to_be_bytes(), &batch[8..]].concat()
    }

    /// A batch in a transaction. Its checksum is wrong, so it must not be decoded.
    fn transactional(first: i64, producer: i64, flags: u8) -> Vec<u8> {
        let mut batch = batch(first, 1);
        batch[22] = flags;
        batch[43..51].copy_from_slice(&producer.to_be_bytes());
        batch
    }

    #[test]
    fn aborted_records_markers_and_a_cut_batch_do_not_count_and_gaps_are_found() {
        let cut = batch(9, 1)[..65].to_vec();
        let answer = [
            batch(0, 3),
            transactional(3, 7, 0x10),
            batch(4, 1),
            transactional(5, 7, 0x30),
            batch(8, 1),
            cut,
        ];
        let fetched = committed(answer.concat().into(), 1, vec![(3, 7)]).unwrap();
        assert_eq!(Vec::from_iter(fetched.records.iter().map(|own| own.offset)), [1, 2, 4, 8]);
        assert_eq!((fetched.next, fetched.removed), (9, (6..=7).into()));
        assert!(committed(answer.concat().into(), 1, Vec::new()).is_err());
    }
}
