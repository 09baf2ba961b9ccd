//! File copies in both directions, streamed so that their size costs no memory.

use std::io::{self, BufWriter, Read};
use std::path::PathBuf;

use axum::body::Body;
use futures::{StreamExt, TryStreamExt, stream};
use labyard_protocol::{archive, limits};
use tokio::task::spawn_blocking;
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};

const CHUNK_BYTES: usize = 64 << 10;

/// A failure after the first byte breaks off the body, so that half a copy never looks whole.
pub fn download(path: PathBuf) -> io::Result<Body> {
    archive::check_source(&path)?;
    let (reader, writer) = tokio::io::duplex(CHUNK_BYTES);
    let writer = BufWriter::with_capacity(CHUNK_BYTES, SyncIoBridge::new(writer));
    let packing = spawn_blocking(move || archive::pack(&path, writer));
    let failure = stream::once(async { packing.await? }).filter_map(async |packed| packed.err().map(Err));
    Ok(Body::from_stream(ReaderStream::with_capacity(reader, CHUNK_BYTES).chain(failure)))
}

pub async fn upload(path: PathBuf, body: Body) -> io::Result<()> {
    let mut received = 0;
    let chunks = body.into_data_stream().map_err(io::Error::other).map(move |chunk| {
        received += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        if received > limits::ARCHIVE_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { chunk }
    });
    let mut reader = SyncIoBridge::new(StreamReader::new(chunks));
    spawn_blocking(move || {
        let unpacked = archive::unpack(reader.by_ref(), &path, None);
        // A sender that is cut off in mid-body never gets to read why.
        let _ = io::copy(&mut reader, &mut io::sink());
        unpacked
    })
    .await?
}
