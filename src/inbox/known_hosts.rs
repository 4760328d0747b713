//! Reads `known_hosts` as OpenSSH does. russh's own reader knows no markers, patterns or tabs.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use russh::keys::PublicKey;
use wildmatch::WildMatch;

/// The keys that `text` accepts for a host. A line that cannot be read counts for nothing.
pub fn keys(text: &str, host: &str, port: u16) -> Vec<PublicKey> {
    let (host, lines) = (host.to_lowercase(), Vec::from_iter(text.lines().filter_map(Line::parse)));
    let with_port = if port == 22 { host.clone() } else { format!("[{host}]:{port}") };
    let listed = |marker, name: &str| {
        let of_host = lines.iter().filter(|line| line.marker == marker && line.names(name));
        Vec::from_iter(of_host.map(|line| line.key.clone()))
    };
    // OpenSSH falls back on the host's keys for the usual port.
    let mut keys = Some(listed(None, &with_port))
        .filter(|keys| !keys.is_empty())
        .unwrap_or_else(|| listed(None, &host));
    let revoked = [listed(Some("@revoked"), &with_port), listed(Some("@revoked"), &host)].concat();
    keys.retain(|key| !revoked.contains(key));
    keys
}

struct Line<'a> {
    marker: Option<&'a str>,
    hosts: &'a str,
    key: PublicKey,
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.split_whitespace().peekable();
        let marker = fields.next_if(|field| field.starts_with('@'));
        let hosts = fields.next().filter(|hosts| !hosts.starts_with('#'))?;
        let key =
            PublicKey::from_openssh(&format!("{} {}", fields.next()?, fields.next()?)).ok()?;
        Some(Self { marker, hosts, key })
    }

    fn names(&self, name: &str) -> bool {
        if let Some((salt, hash)) =
            self.hosts.strip_prefix("|1|").and_then(|hashed| hashed.split_once('|'))
        {
            let [salt, hash] =
                [salt, hash].map(|text| BASE64_STANDARD.decode(text).unwrap_or_default());
            let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt);
            return hmac::verify(&key, name.as_bytes(), &hash).is_ok();
        }
        let matches = |pattern: &str| WildMatch::new(&pattern.to_lowercase()).matches(name);
        let mut excluded = self.hosts.split(',').filter_map(|pattern| pattern.strip_prefix('!'));
        self.hosts.split(',').any(matches) && !excluded.any(matches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

    #[test]
    fn patterns_markers_and_hashes_count_and_a_bad_line_costs_only_itself() {
        for (text, port, is_known) in [
            ("a bad line\nOTHER,*.Example\t KEY a comment", 22, true),
            ("*.example,!pm.* KEY", 22, false),
            ("[pm.ex?mple]:2222 KEY", 2222, true),
            ("[pm.example]:2222 KEY", 22, false),
            ("pm.example KEY", 2222, true),
            ("pm.example KEY\n@revoked * KEY", 22, false),
            ("@cert-authority * KEY\n#pm.example,* KEY", 22, false),
            ("|1|eHh4eHh4eHh4eHh4eHh4eHh4eHg=|gEifeBFQsQ7OKeDODdilkvPWUq8= KEY", 22, true),
        ] {
            assert_eq!(
                !keys(&text.replace("KEY", KEY), "PM.example", port).is_empty(),
                is_known,
                "{text}"
            );
        }
    }
}
