//! Splits a client's text into statements, and reads those that concern the session. A query keeps
//! its text.

use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use itertools::Itertools;
use pgwire::error::PgWireResult;

use super::failure::{NOT_SUPPORTED, SYNTAX, failure};
use super::parameters::{Piece, QueryText};

#[derive(Clone)]
pub enum Statement {
    Query(QueryText),
    /// Without a value, the setting is reset. A local one lasts until the transaction ends.
    Set {
        name: String,
        value: Option<String>,
        is_local: bool,
    },
    Show(String),
    /// With the tag that answers it.
    ResetAll(&'static str),
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    /// Lets go of something that a session here never holds, such as cursors. It has its tag.
    Nothing(&'static str),
}

pub fn split(text: &str) -> PgWireResult<Vec<Statement>> {
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, text).tokenize_with_location();
    let tokens = tokens.map_err(|error| failure(SYNTAX, error))?;
    // A token's own spelling lacks its escapes, so each takes its part of the text.
    let (mut chars, mut place, mut start) = (text.char_indices().peekable(), (1, 1), 0);
    let with_text = tokens.into_iter().map(|token| {
        while place < (token.span.end.line, token.span.end.column)
            && let Some((_, next)) = chars.next()
        {
            place = if next == '\n' { (place.0 + 1, 1) } else { (place.0, place.1 + 1) };
        }
        let end = chars.peek().map_or(text.len(), |next| next.0);
        (token.token, &text[std::mem::replace(&mut start, end)..end])
    });
    let tokens = with_text.collect_vec();
    let statements = tokens.split(|token| token.0 == Token::SemiColon);
    statements.filter(|tokens| tokens.iter().any(|token| word(token).is_some())).map(read).collect()
}

/// A token without its quotes, and in lower case if it has none. `None` for white space.
fn word((token, text): &(Token, &str)) -> Option<String> {
    match token {
        Token::Whitespace(_) => None,
        Token::Word(word) if word.quote_style.is_some() => Some(word.value.clone()),
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => Some(text.clone()),
        _ => Some(text.to_lowercase()),
    }
}

fn read(tokens: &[(Token, &str)]) -> PgWireResult<Statement> {
    let words = tokens.iter().filter_map(word).collect_vec();
    let words = words.iter().map(String::as_str).collect_vec();
    let set = |name: &str, value: &[&str], is_local| {
        let value = (value != ["default"] && !value.is_empty())
            .then(|| value.concat().replace(',', if value.len() > 1 { ", " } else { "," }));
        Statement::Set { name: name.into(), value, is_local }
    };
    let is_local = words.get(1) == Some(&"local");
    Ok(match words[..] {
        ["show", "tables" | "columns", ..] => Statement::Query(query(tokens)),
        ["show", "time", "zone"] => Statement::Show("timezone".into()),
        ["show", "transaction", "isolation", "level"] => {
            Statement::Show("transaction_isolation".into())
        }
        ["show", ref name @ ..] => Statement::Show(name.concat()),
        ["reset", "all"] => Statement::ResetAll("RESET"),
        ["discard", "all"] => Statement::ResetAll("DISCARD ALL"),
        ["reset", ref name @ ..] => set(&name.concat(), &[], false),
        ["set", "transaction", ref modes @ ..]
        | ["set", "session", "characteristics", "as", "transaction", ref modes @ ..] => {
            check_modes(modes).map(|()| Statement::Nothing("SET"))?
        }
        ["set", "local" | "session", ref rest @ ..] | ["set", ref rest @ ..] => {
            match (rest, rest.iter().position(|word| ["=", "to"].contains(word))) {
                (["time", "zone", "local"], _) => set("timezone", &[], is_local),
                (["time", "zone", value @ ..], _) => set("timezone", value, is_local),
                (_, Some(sign)) => set(&rest[..sign].concat(), &rest[sign + 1..], is_local),
                _ => return Err(failure(NOT_SUPPORTED, "write SET name = value")),
            }
        }
        ["begin", ref modes @ ..] | ["start", "transaction", ref modes @ ..] => {
            check_modes(modes).map(|()| Statement::Begin)?
        }
        ["commit" | "end"] | ["commit" | "end", "work" | "transaction"] => Statement::Commit,
        ["rollback" | "abort"] | ["rollback" | "abort", "work" | "transaction"] => {
            Statement::Rollback
        }
        ["rollback", .., "to", name] | ["rollback", .., "to", "savepoint", name] => {
            Statement::RollbackTo(name.into())
        }
        ["savepoint", name] => Statement::Savepoint(name.into()),
        ["release", name] | ["release", "savepoint", name] => Statement::Release(name.into()),
        ["deallocate", ..] => Statement::Nothing("DEALLOCATE"),
        ["discard", _] => Statement::Nothing("DISCARD"),
        ["close", "all"] => Statement::Nothing("CLOSE CURSOR ALL"),
        ["unlisten", _] => Statement::Nothing("UNLISTEN"),
        _ => Statement::Query(query(tokens)),
    })
}

fn check_modes(modes: &[&str]) -> PgWireResult<()> {
    match modes.iter().any(|mode| ["repeatable", "serializable"].contains(mode)) {
        true => Err(failure(
            NOT_SUPPORTED,
            "each statement sees the lake as it is then, so the only level is READ COMMITTED",
        )),
        false => Ok(()),
    }
}

fn query(tokens: &[(Token, &str)]) -> QueryText {
    let piece = |token: &(Token, &str)| Piece {
        text: token.1.into(),
        word: word(token),
        is_parameter: matches!(token.0, Token::Placeholder(_)),
    };
    QueryText(tokens.iter().map(piece).collect())
}
