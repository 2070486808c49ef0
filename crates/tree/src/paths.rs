//! Turning names from packages and folders into paths in a tree.

use anyhow::Result;
use boincpack_pack::TreePath;

/// Like [`TreePath::new`], with the usual kind of error.
pub fn tree_path(path: impl Into<String>) -> Result<TreePath> {
    TreePath::new(path).map_err(anyhow::Error::msg)
}

/// The path for a name that was found in a folder or archive. If hosts cannot hold that name, this
/// gives the reason too, and a path with `?` for each odd character, which a pattern can exclude.
pub fn found_path(name: &[u8]) -> Result<(TreePath, Option<String>)> {
    let text = String::from_utf8_lossy(name);
    let fault = match std::str::from_utf8(name).map(TreePath::new) {
        Ok(Ok(path)) => return Ok((path, None)),
        Ok(Err(_)) if text.contains(|c: char| c == '\\' || c.is_control()) => {
            format!("has a backslash or control character in its name, `{}`", text.escape_debug())
        }
        Ok(Err(_)) => "has too long a name".to_owned(),
        Err(_) => "has a name that is not UTF-8".to_owned(),
    };
    let plain = text.replace(|c: char| c == '\\' || c == '\u{fffd}' || c.is_control(), "?");
    let parts = Vec::from_iter(plain.split('/').map(|part| &part[..part.floor_char_boundary(255)]));
    let whole = parts.join("/");
    Ok((tree_path(whole[..whole.floor_char_boundary(2000)].trim_end_matches('/'))?, Some(fault)))
}
