//! File-ready notices: VES, TS 28.532, O-RAN's `collected-file`, and those of S3 and MinIO.

use serde_json::Value;
use url::Url;

/// A file that a notice names.
#[derive(Debug, PartialEq)]
pub struct AnnouncedFile {
    /// A URL without a login or a query, or else a relative path.
    pub location: String,
    pub size: Option<u64>,
}

/// Whether a record looks like JSON. Files are XML, delimited text or binary, so JSON must be a
/// notice.
pub fn is_notice(record: &[u8]) -> bool {
    record.trim_ascii_start().starts_with(b"{")
        && record.trim_ascii_end().ends_with(b"}")
        && str::from_utf8(record).is_ok()
}

/// The files that a notice names. An error quotes nothing of the notice, which may hold a password.
pub fn read(record: &[u8]) -> Result<Vec<AnnouncedFile>, &'static str> {
    let whole: Value =
        serde_json::from_slice(record).map_err(|_| "it has no key, and is not JSON")?;
    let event = whole.get("event").unwrap_or(&whole);
    let notice = event.pointer("/stndDefinedFields/data").unwrap_or(event);
    let all = |list: &Value, named: &dyn Fn(&Value) -> Option<AnnouncedFile>| {
        let named = list.as_array().and_then(|list| list.iter().map(named).collect());
        named.ok_or("it names a file without a location that can be read")
    };
    let ves = &notice["notificationFields"];
    // VES spells it `fileReady`, and most senders `FileReady`.
    let is_file_ready =
        ves["changeType"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("fileReady"));
    match (notice["notificationType"].as_str(), notice["name"].as_str()) {
        (Some("notifyFileReady"), _) => all(&notice["fileInfoList"], &|file| {
            Some(AnnouncedFile {
                location: without_secrets(file["fileLocation"].as_str()?)?,
                size: file["fileSize"].as_u64(),
            })
        }),
        (Some("notifyFilePreparationError"), _) => Err("it says that a file could not be prepared"),
        (Some(_), _) => Ok(Vec::new()),
        _ if is_file_ready => all(&ves["arrayOfNamedHashMap"], &|file| {
            Some(AnnouncedFile {
                location: without_secrets(file["hashMap"]["location"].as_str()?)?,
                size: None,
            })
        }),
        _ if notice["Records"].is_array() => {
            let is_new = |record: &&Value| {
                record["eventName"].as_str().is_some_and(|name| name.contains("ObjectCreated"))
            };
            let created = notice["Records"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(is_new)
                .cloned()
                .collect();
            all(&created, &|record| {
                let key = record["s3"]["object"]["key"].as_str()?.replace('+', " ");
                let key = percent_encoding::percent_decode_str(&key).decode_utf8().ok()?;
                let location = in_bucket(record["s3"]["bucket"]["name"].as_str()?, &key)?;
                Some(AnnouncedFile { location, size: record["s3"]["object"]["size"].as_u64() })
            })
        }
        (_, Some(name)) if notice["sourceName"].is_string() => {
            let location =
                match notice["objectStoreBucket"].as_str().filter(|bucket| !bucket.is_empty()) {
                    Some(bucket) => in_bucket(bucket, name),
                    None if name.contains("://") => without_secrets(name),
                    None => Some(Url::from_file_path(name).map_or(name.into(), String::from)),
                };
            Ok(vec![AnnouncedFile {
                location: location.ok_or("its file has no name that can be read")?,
                size: None,
            }])
        }
        // Other events share these topics.
        _ if notice["commonEventHeader"].is_object() || notice["Event"] == "s3:TestEvent" => {
            Ok(Vec::new())
        }
        _ => Err("it is JSON, and no file-ready notice that ranlake knows"),
    }
}

fn without_secrets(location: &str) -> Option<String> {
    // A password may hold any character, so all up to the last `@` may be a login. A path may have
    // an `@` of its own, but only in a URL that has no `:` before it.
    let location = location.replacen("file:/", "file:///", usize::from(!location.contains("://")));
    let (scheme, rest) = location.split_once("://")?;
    let login =
        rest.rsplit_once('@').filter(|(login, _)| login.contains(':') || !login.contains('/'));
    let location = &format!("{scheme}://{}", login.map_or(rest, |(_, after)| after));
    let mut url = Url::parse(location).ok().filter(|url| !url.cannot_be_a_base())?;
    url.set_query(None);
    url.set_fragment(None);
    Some(url.into())
}

fn in_bucket(bucket: &str, key: &str) -> Option<String> {
    let mut url = Url::parse(&without_secrets(&format!("s3://{bucket}/"))?).ok()?;
    url.path_segments_mut().ok()?.clear().extend(key.split('/'));
    Some(url.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn locations(notice: &str) -> Vec<String> {
        read(notice.as_bytes()).unwrap().into_iter().map(|named| named.location).collect()
    }

    #[test]
    fn each_form_gives_its_files_and_no_secret() {
        let ves = r#"{"notificationFields":{"changeType":"FileReady","arrayOfNamedHashMap":[{"hashMap":{"location":"sftp://u:pw@h/pm/a.xml?token=t"}}]}}"#;
        let standard = r#"{"notificationType":"notifyFileReady","fileInfoList":[{"fileLocation":"sftp://h/pm/x/../a.xml"}]}"#;
        for notice in [
            ves.into(),
            format!(r#"{{"event":{ves}}}"#),
            standard.into(),
            format!(r#"{{"event":{{"stndDefinedFields":{{"data":{standard}}}}}}}"#),
        ] {
            assert_eq!(locations(&notice), ["sftp://h/pm/a.xml"]);
        }
        for password in ["p@ss/word", "/word", "12/wo?rd", "a#word"] {
            assert_eq!(locations(&ves.replace("pw", password)), ["sftp://h/pm/a.xml"]);
        }
        assert_eq!(
            locations(&ves.replace("File", "file").replace("u:pw@h/", "h/a@")),
            ["sftp://h/a@pm/a.xml"]
        );
        let created = r#"{"Records":[{"eventName":"s3:ObjectCreated:Put","s3":{"bucket":{"name":"in"},"object":{"key":"d%2FA0900%2B0100+b.xml"}}},{"eventName":"ObjectRemoved:Delete"}]}"#;
        assert_eq!(locations(created), ["s3://in/d/A0900+0100%20b.xml"]);
        assert_eq!(
            locations(r#"{"sourceName":"g","name":"g/a.xml","objectStoreBucket":"rop"}"#),
            ["s3://rop/g/a.xml"]
        );
        assert_eq!(locations(r#"{"sourceName":"g","name":"g/a.xml"}"#), ["g/a.xml"]);
        assert_eq!(locations(r#"{"Event":"s3:TestEvent"}"#), [""; 0]);
        assert!(read(standard.replace("Ready", "PreparationError").as_bytes()).is_err());
    }
}
