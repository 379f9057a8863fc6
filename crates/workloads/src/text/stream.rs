//! The lines of a text that may be too large to hold.

use std::io::{ErrorKind, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use gpupool_runtime::{Error, Result};

use super::split_lines;

const BLOCK_BYTES: u64 = 1 << 16;
const LONGEST_LINE: usize = 1 << 20;

/// Calls `take` with each line's number and text, and returns the number of the last.
pub fn each_line(bytes: impl Read, mut take: impl FnMut(u64, &str) -> Result<()>) -> Result<u64> {
    let mut text = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(bytes);
    let (mut number, mut block) = (0, Vec::new());
    loop {
        let read = text.by_ref().take(BLOCK_BYTES).read_to_end(&mut block);
        let read = read.map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => Error::input("the file is cut off")
                .at_line(number + 1 + memchr::memchr_iter(b'\n', &block).count() as u64),
            _ => error.into(),
        })?;
        // The next block may have the rest of an ending.
        let unfinished = block.iter().rev().take(2).take_while(|&&byte| byte == b'\r').count();
        let ended = &block[..block.len() - unfinished];
        let whole = match memchr::memrchr2(b'\n', b'\r', ended) {
            _ if read == 0 => block.len(),
            Some(last) => last + 1,
            None if ended.len() <= LONGEST_LINE => continue,
            None => return Err(Error::input("the line is over 1 MiB long").at_line(number + 1)),
        };
        // At the end of a file, the decoder may give only part of a character.
        let (lines, _) = encoding_rs::UTF_8.decode_without_bom_handling(&block[..whole]);
        for line in split_lines(&lines) {
            number += 1;
            // Files that were joined may each start with a byte-order mark, and end with Ctrl-Z.
            let line = line.trim_start_matches('\u{feff}').trim_end_matches('\x1a');
            take(number, line).map_err(|error| error.at_line(number))?;
        }
        block.drain(..whole);
        if read == 0 {
            return Ok(number);
        }
    }
}
