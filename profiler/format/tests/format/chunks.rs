//! Chunks survive cuts and damage, and packed spans come back as they went in.

use proptest::prelude::*;
use spanscope_format::*;

fn any_span() -> impl Strategy<Value = SpanRecord> {
    let ids = (1..u64::MAX, any::<u64>(), any::<u32>(), any::<u32>());
    let times = prop::array::uniform5(0..1u64 << 60);
    let args = prop::collection::vec(any::<[u8; 4]>(), 0..8);
    (ids, times, args, any::<[bool; 6]>()).prop_map(|(ids, times, hashes, bits)| {
        let (id, parent, site, entries) = ids;
        let [created, queued, longest, other, idle] = times.map(Nanos);
        let [failed, was_queued, has_gaps, open, running, unseen] = bits;
        let mut args = Args::default();
        args.unseen = unseen;
        hashes.into_iter().for_each(|hash| args.push(ArgHash(hash)));
        SpanRecord {
            id: SpanId(id.try_into().unwrap()),
            parent: parent.try_into().ok().filter(|_| parent % 3 > 0).map(SpanId),
            site: SiteId(site),
            created,
            start: created + queued,
            end: created + queued + longest + other + idle,
            busy: longest + other,
            entries,
            longest_entry: longest,
            unpolled: if running { idle } else { Nanos::ZERO },
            runner: Runner::task(parent % 2),
            args,
            flags: SpanFlags {
                failed,
                queued: was_queued,
                has_gaps,
                open,
                running,
                suspended: !unseen,
                held_across_await: !failed,
            },
        }
    })
}

fn chunk(number: u64) -> Vec<u8> {
    let mut chunk = ChunkWriter::default();
    chunk.push(&Record::Progress(Progress { dropped: number, ..Progress::default() }));
    chunk.push(&Record::Spans([number as u8; 40][..].into()));
    chunk.seal()
}

fn capture() -> Vec<u8> {
    [file_header(), (0..8).flat_map(chunk).collect()].concat()
}

fn numbers_in(capture: &[u8]) -> Vec<u64> {
    let mut reader = ChunkReader::open(capture).unwrap();
    let mut numbers = Vec::new();
    while let Some(mut chunk) = reader.next_chunk().unwrap() {
        let Some(Some(Record::Progress(progress))) = chunk.next() else { panic!("not intact") };
        numbers.push(progress.dropped);
    }
    numbers
}

#[test]
fn a_capture_cut_anywhere_gives_the_chunks_before_the_cut() {
    let (capture, header) = (capture(), file_header().len());
    for length in header..=capture.len() {
        let whole = (length - header) / chunk(0).len();
        assert_eq!(numbers_in(&capture[..length]), Vec::from_iter(0..whole as u64));
    }
}

#[test]
fn a_byte_changed_or_lost_costs_only_its_own_chunk() {
    let header = file_header().len();
    for at in header..capture().len() {
        let hit = ((at - header) / chunk(0).len()) as u64;
        let others = Vec::from_iter((0..8).filter(|number| *number != hit));
        let (mut changed, mut shortened) = (capture(), capture());
        changed[at] ^= 0x10;
        shortened.remove(at);
        assert_eq!(
            (numbers_in(&changed), numbers_in(&shortened)),
            (others.clone(), others),
            "{at}"
        );
    }
}

#[test]
fn a_newer_version_is_refused_by_number() {
    let header = [MAGIC.as_slice(), &(VERSION + 1).to_le_bytes()].concat();
    assert!(
        matches!(ChunkReader::open(&header[..]), Err(ReadError::Newer(it)) if it == VERSION + 1)
    );
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn spans_come_back_as_they_went_in(spans in prop::collection::vec(any_span(), 0..10)) {
        let mut encoder = SpanEncoder::default();
        spans.iter().for_each(|span| encoder.push(span));
        let decoded: Option<Vec<_>> = SpanDecoder::new(encoder.bytes().into()).collect();
        prop_assert_eq!(decoded, Some(spans));
    }

    #[test]
    fn any_bytes_decode_to_spans_that_end_after_they_start(
        bytes in prop::collection::vec(0..0x90u8, 0..200)
    ) {
        let mut spans = SpanDecoder::new(bytes[..].into()).flatten();
        prop_assert!(spans.all(|span| span.busy <= span.end - span.start));
    }
}
