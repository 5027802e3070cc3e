//! The firmware's variables.

use crate::agent::machine::Root;

pub const VARIABLES: &str = "/sys/firmware/efi/efivars";
const GLOBAL: &str = "8be4df61-93ca-11d2-aa0d-00e098032b8c";

/// Empty if it is not set. Four bytes of attributes come before the value.
fn value(root: &Root, name: &str, vendor: &str) -> Vec<u8> {
    let bytes = std::fs::read(root.path(format!("{VARIABLES}/{name}-{vendor}")));
    Vec::from_iter(bytes.unwrap_or_default().into_iter().skip(4))
}

pub fn text(root: &Root, name: &str, vendor: &str) -> String {
    let value = value(root, name, vendor);
    let (text, _) = encoding_rs::UTF_16LE.decode_without_bom_handling(&value);
    text.trim_end_matches('\0').to_owned()
}

/// The folder under `EFI` whose loader the firmware started, in lower case. None for the fallback
/// loader, which may lead anywhere.
pub fn started_vendor(root: &Root) -> Option<String> {
    let number = u16::from_le_bytes(*value(root, "BootCurrent", GLOBAL).first_chunk()?);
    // The path is UTF-16, at any offset among binary fields.
    let mut entry = value(root, &format!("Boot{number:04X}"), GLOBAL);
    entry.retain(|byte| *byte != 0);
    let entry = String::from_utf8_lossy(&entry).to_lowercase();
    let (vendor, _) = entry.split_once("\\efi\\")?.1.split_once('\\')?;
    (vendor != "boot").then(|| vendor.to_owned())
}
