//! A profile in AWS's shared files, `~/.aws/credentials` and `~/.aws/config`.
//!
//! AWS's own credential chain would add minutes to a build. So only what a profile states is read.
//! One that needs a program or a login to get its keys is refused.

use std::collections::BTreeMap;

use configparser::ini::Ini;

const KEYS: [&str; 3] = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
const SETTINGS: [&str; 6] = [
    "region",
    "endpoint_url",
    "ca_bundle",
    "max_attempts",
    "use_fips_endpoint",
    "use_dualstack_endpoint",
];
const INDIRECT: [&str; 4] = ["role_arn", "credential_process", "sso_session", "sso_start_url"];

/// The variables that stand for the profile's settings, unless `variables` has its own.
pub fn defaults(variables: &BTreeMap<String, String>) -> Result<Vec<(String, String)>, String> {
    let chosen = variables.get("AWS_PROFILE").or(variables.get("AWS_DEFAULT_PROFILE"));
    let name = chosen.map_or("default", String::as_str);
    let section = |variable: &str, file: &str, titles: &[&str]| {
        let usual = || variables.get("HOME").map(|home| format!("{home}/.aws/{file}"));
        let Some(path) = variables
            .get(variable)
            .cloned()
            .or_else(usual)
            .filter(|path| std::path::Path::new(path).is_file())
        else {
            return Ok(None);
        };
        let mut reader = Ini::new_cs();
        reader.set_multiline(true);
        reader.set_inline_comment_symbols(Some(&[]));
        // The reader's error might quote a key.
        let mut sections = reader.load(&path).map_err(|_| format!("cannot read {path}"))?;
        Ok::<_, String>(titles.iter().find_map(|title| sections.remove(*title)))
    };
    let sections = [
        section("AWS_CONFIG_FILE", "config", &[&format!("profile {name}"), name])?,
        section("AWS_SHARED_CREDENTIALS_FILE", "credentials", &[name])?,
    ];
    let needs_keys = !["AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE"]
        .iter()
        .any(|name| variables.contains_key(*name));
    if needs_keys && chosen.is_some() && sections.iter().all(Option::is_none) {
        return Err(format!("AWS's shared files have no profile `{name}`"));
    }
    let stated = sections.into_iter().flatten().flatten();
    let mut profile: BTreeMap<_, _> =
        stated.filter_map(|(key, value)| Some((key.to_lowercase(), value?))).collect();
    if let Some(key) = INDIRECT.iter().find(|key| needs_keys && profile.contains_key(**key)) {
        return Err(format!(
            "the profile `{name}` uses {key}, which ranlake does not follow; first run: eval \"$(aws configure export-credentials --format env)\""
        ));
    }
    let keys = KEYS.iter().filter(|_| needs_keys).map(|key| (key.to_uppercase(), *key));
    let settings = SETTINGS.map(|key| {
        (format!("AWS_{}", key.replace("region", "default_region")).to_uppercase(), key)
    });
    let unset = keys.chain(settings).filter(|(variable, _)| !variables.contains_key(variable));
    Ok(unset.filter_map(|(variable, key)| Some((variable, profile.remove(key)?))).collect())
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn a_profile_fills_in_what_the_environment_lacks() {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join(".aws")).unwrap();
        let config = "[default]\nregion = one\n[profile Pm]\nregion=two\ns3 =\n  region = no\n[profile far]\nrole_arn = x\n";
        std::fs::write(home.path().join(".aws/config"), config).unwrap();
        std::fs::write(
            home.path().join(".aws/credentials"),
            "# keys\n[Pm]\naws_access_key_id = a;b#c\n",
        )
        .unwrap();
        let found = |pairs: &[(&str, &str)]| {
            let pairs = pairs.iter().copied().chain([("HOME", home.path().to_str().unwrap())]);
            let found = defaults(&pairs.map(|(name, value)| (name.into(), value.into())).collect());
            found.map_or_else(|error| error, |found| found.into_iter().map(|own| own.1).join(" "))
        };
        assert_eq!(found(&[]), "one");
        assert_eq!(found(&[("AWS_PROFILE", "Pm")]), "a;b#c two");
        assert_eq!(found(&[("AWS_PROFILE", "Pm"), ("AWS_ACCESS_KEY_ID", "own")]), "two");
        assert!(found(&[("AWS_PROFILE", "far")]).contains("role_arn"));
        assert!(found(&[("AWS_PROFILE", "none")]).contains("no profile"));
    }
}
