//! Reads `.eh_frame`. The unwinder trusts what it is given, so one bad table would break every throw in the process.

use std::borrow::Cow;
use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, NativeEndian, UnwindSection};
use smallvec::SmallVec;

use crate::error::{Result, error};
use crate::os::Arch;

/// One function's frame description entry (FDE).
pub(super) struct Frame {
    pub code: Range<u64>,
    pub entry: u64,
}

impl Frame {
    pub fn overlaps(&self, code: &Range<u64>) -> bool {
        self.code.start < code.end && code.start < self.code.end
    }
}

/// The frames of the table at `address`, which must all describe parts of `code`.
pub(super) fn read(bytes: &[u8], address: u64, code: &Range<u64>) -> Result<SmallVec<[Frame; 4]>> {
    let damaged = |cause: gimli::Error| error!(InvalidObject, "damaged unwind table ({cause}), in section '.eh_frame'");
    let bytes = if Arch::HOST == Arch::AArch64 { without_b_key(bytes) } else { bytes.into() };
    let table = EhFrame::new(&bytes, NativeEndian);
    let bases = BaseAddresses::default().set_eh_frame(address);
    let mut entries = table.entries(&bases);
    let mut frames = SmallVec::new();
    let mut latest_cie = None;
    while let Some(entry) = entries.next().map_err(damaged)? {
        let entry = match entry {
            CieOrFde::Cie(cie) => {
                latest_cie = Some(cie);
                continue;
            }
            CieOrFde::Fde(entry) => entry.parse(|table, bases, offset| match &latest_cie {
                Some(cie) if cie.offset() == offset.0 => Ok(cie.clone()),
                _ => table.cie_from_offset(bases, offset),
            }),
        };
        let entry = entry.map_err(damaged)?;
        if !is_readable_by_libgcc(entry.cie()) {
            return Err(error!(
                InvalidObject,
                "an unwind entry has an unknown version or encoding, in section '.eh_frame'"
            ));
        }
        let start = entry.initial_address();
        let size = entry.len();
        if start < code.start || start.saturating_add(size) > code.end {
            return Err(error!(
                InvalidObject,
                "an unwind entry lies outside the module's code, in section '.eh_frame'"
            ));
        }
        if size > 0 {
            frames.push(Frame { code: start..start + size, entry: address + entry.offset() as u64 });
        }
    }
    Ok(frames)
}

/// A CIE's augmentation ends in `B` if its functions sign their return addresses with the second key. gimli does not know
/// that letter, so it is shown another that has no data either.
fn without_b_key(original: &[u8]) -> Cow<'_, [u8]> {
    let (mut table, mut start) = (Cow::from(original), 0);
    while let Some((length, rest)) = original[start..].split_first_chunk()
        && let Some(record) = rest.get(..u32::from_le_bytes(*length) as usize)
    {
        if let [0, 0, 0, 0, _version, augmentation @ ..] = record
            && let Some(letter) = augmentation.iter().take_while(|&&it| it != 0).position(|&it| it == b'B')
        {
            table.to_mut()[start + 9 + letter] = b'S';
        }
        start += length.len() + record.len();
    }
    table
}

/// libgcc aborts on what it does not know, even while it searches for another module's frame.
fn is_readable_by_libgcc(cie: &gimli::CommonInformationEntry<gimli::EndianSlice<NativeEndian>>) -> bool {
    let has_fixed_size = |encoding: gimli::DwEhPe| {
        !encoding.is_indirect() && !matches!(encoding.format(), gimli::DW_EH_PE_uleb128 | gimli::DW_EH_PE_sleb128)
    };
    matches!(cie.version(), 1 | 3) && cie.fde_address_encoding().is_none_or(has_fixed_size)
}
