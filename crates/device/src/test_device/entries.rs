//! Finds the entry points in preprocessed CUDA C.

use crate::Trouble;

/// Beginnings of the names that need the threads of a block to run side by side.
const COOPERATIVE: [&str; 5] = ["__shared__", "__syncthreads", "__syncwarp", "__shfl", "__ballot"];

/// Words, literals and single marks.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    std::iter::from_fn(move || {
        text = text.trim_start();
        let first = text.chars().next()?;
        let len = match first {
            '"' | '\'' => {
                let mut escaped = true;
                let closes = |c| {
                    let closes = c == first && !escaped;
                    escaped = c == '\\' && !escaped;
                    closes
                };
                text.find(closes).map(|at| at + 1)
            }
            '#' => text.find('\n'),
            '0'..='9' => text.find(|c| !is_word(c) && c != '\''),
            _ if is_word(first) => text.find(|c| !is_word(c)),
            _ => Some(first.len_utf8()),
        };
        let token;
        (token, text) = text.split_at(len.unwrap_or(text.len()));
        Some(token)
    })
    .filter(|token| !token.starts_with('#'))
}

/// The name of each `extern "C" __global__` function that `text` defines, and its path in C++.
pub(super) fn find(text: &str) -> Result<Vec<(String, String)>, Trouble> {
    // What stands before each open brace, and what has come since the last brace or semicolon.
    let (mut scopes, mut head) = (Vec::<Vec<&str>>::new(), Vec::new());
    let mut entries = Vec::new();
    for token in tokens(text) {
        match token {
            "{" => {
                scopes.push(std::mem::take(&mut head));
                entries.extend(entry(&scopes));
            }
            "}" => {
                scopes.pop();
                head.clear();
            }
            ";" => head.clear(),
            _ if COOPERATIVE.iter().any(|name| token.starts_with(name)) => {
                return Err(Trouble::Compile(format!(
                    "the test device lacks `{token}`, since it runs one thread at a time; \
                     this code needs a GPU"
                )));
            }
            _ => head.push(token),
        }
    }
    Ok(entries)
}

fn entry(scopes: &[Vec<&str>]) -> Option<(String, String)> {
    let (head, outer) = scopes.split_last()?;
    let is_c = scopes.iter().any(|head| head.windows(2).any(|two| two == ["extern", "\"C\""]));
    if !is_c || !head.contains(&"__global__") {
        return None;
    }
    let name = head.windows(2).find(|two| two[1] == "(" && !two[0].starts_with("__"))?[0];
    let spaces = outer.iter().filter(|head| head.len() > 1 && head[0] == "namespace");
    let path: String = spaces.map(|head| format!("::{}", head[1..].concat())).collect();
    Some((name.into(), format!("{path}::{name}")))
}
