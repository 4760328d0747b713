//! Clients for S3 and Azure, set up by the environment variables that those clouds' own tools read.
//!
//! object_store knows most of those variables. This module adds the others, and treats an empty
//! variable as unset.

use std::collections::BTreeMap;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3Key};
use object_store::azure::{AzureConfigKey as AzureKey, MicrosoftAzureBuilder};
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::{Certificate, ClientOptions, RetryConfig};
use url::Url;

use super::odd_keys::OddKeyReplacer;
use super::patience::{Impatient, SILENCE};
use super::profile;

/// object_store's default of 30 s includes the transfer of the body, so it is too short for a large
/// file.
const TIMEOUT: Duration = Duration::from_secs(300);

pub struct Variables(BTreeMap<String, String>);

impl Variables {
    pub fn from_env() -> Self {
        let texts = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self(texts.filter(|(_, value)| !value.is_empty()).collect())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The variables that start with `prefix` and that object_store knows as keys of type `K`.
    fn known<K: std::str::FromStr>(&self, prefix: &str) -> Vec<(K, String)> {
        let own = self.0.iter().filter(|(name, _)| name.starts_with(prefix));
        own.filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value.clone())))
            .collect()
    }
}

pub fn s3(url: &Url, variables: &Variables) -> Result<AmazonS3Builder, String> {
    let variables = &Variables(
        variables.0.clone().into_iter().chain(profile::defaults(&variables.0)?).collect(),
    );
    let mut settings: Vec<(S3Key, String)> = variables.known("AWS_");
    if variables.is_true("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS") {
        settings.retain(|(key, _)| !matches!(key, S3Key::Endpoint | S3Key::S3Endpoint));
    }
    let setting = |key| settings.iter().rfind(|own| own.0 == key).map(|own| own.1.as_str());
    let credentials = [
        S3Key::AccessKeyId,
        S3Key::SecretAccessKey,
        S3Key::WebIdentityTokenFile,
        S3Key::ContainerCredentialsRelativeUri,
        S3Key::ContainerAuthorizationTokenFile,
        S3Key::SkipSignature,
    ];
    if credentials.into_iter().all(|key| setting(key).is_none())
        && variables.is_true("AWS_EC2_METADATA_DISABLED")
    {
        return Err("there are no credentials; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into());
    }
    let attempts = variables.get("AWS_MAX_ATTEMPTS").map(str::parse::<usize>).transpose();
    let attempts = attempts.map_err(|_| "AWS_MAX_ATTEMPTS is not a whole number")?;

    let mut builder = AmazonS3Builder::new()
        .with_url(url.as_str())
        .with_client_options(ClientOptions::new().with_timeout(TIMEOUT))
        .with_retry(retry(attempts))
        .with_http_connector(Connector {
            is_s3: true,
            ..Connector::trusting(variables, "AWS_CA_BUNDLE")?
        });
    let region = setting(S3Key::Region).or(setting(S3Key::DefaultRegion)).unwrap_or("us-east-1");
    match setting(S3Key::S3Endpoint).or(setting(S3Key::Endpoint)) {
        Some(endpoint) => builder = builder.with_allow_http(is_http(endpoint)),
        None => {
            if let Some(host) = special_s3_host(variables, region) {
                let bucket = url.host_str().unwrap_or_default();
                builder = builder
                    .with_endpoint(format!("https://{bucket}.{host}"))
                    .with_virtual_hosted_style_request(true);
            }
        }
    }
    if let Some(endpoint) = variables.get("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
        builder = builder.with_metadata_endpoint(endpoint.trim_end_matches('/'));
    }
    Ok(settings.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value)))
}

/// The host of the FIPS or dual-stack endpoint, or `None` if the variables ask for neither.
fn special_s3_host(variables: &Variables, region: &str) -> Option<String> {
    let part = |name, part| if variables.is_true(name) { part } else { "" };
    let kind =
        [part("AWS_USE_FIPS_ENDPOINT", "-fips"), part("AWS_USE_DUALSTACK_ENDPOINT", ".dualstack")];
    (kind != ["", ""]).then(|| format!("s3{}.{region}.amazonaws.com", kind.concat()))
}

pub fn azure(url: &Url, variables: &Variables) -> Result<MicrosoftAzureBuilder, String> {
    let known: Vec<(AzureKey, String)> = variables.known("AZURE_");
    let account_in = |settings: &[(AzureKey, String)]| {
        settings.iter().find(|own| own.0 == AzureKey::AccountName).map(|own| own.1.clone())
    };
    // The URL may name the account, as in abfss://container@account.dfs.core.windows.net
    let in_url = url.host_str().and_then(|host| host.split_once('.')).map(|host| host.0.into());
    let account = in_url.or(account_in(&known));

    let mut settings = match variables.get("AZURE_STORAGE_CONNECTION_STRING") {
        Some(text) => connection_string(text)?,
        None => given([
            (AzureKey::AccountName, variables.get("AZURE_STORAGE_ACCOUNT")),
            (AzureKey::AccessKey, variables.get("AZURE_STORAGE_KEY")),
            (AzureKey::Endpoint, variables.get("AZURE_STORAGE_SERVICE_ENDPOINT")),
        ]),
    };
    // Another account's key and endpoint are of no use.
    if account.zip(account_in(&settings)).is_some_and(|(ours, theirs)| ours != theirs) {
        settings.clear();
    }
    settings.extend(known);
    settings.extend(given([(AzureKey::MsiEndpoint, variables.get("IDENTITY_ENDPOINT"))]));

    let endpoint = settings.iter().rfind(|own| own.0 == AzureKey::Endpoint);
    let builder = MicrosoftAzureBuilder::new()
        .with_url(url.as_str())
        .with_client_options(ClientOptions::new().with_timeout(TIMEOUT))
        .with_allow_http(endpoint.is_some_and(|endpoint| is_http(&endpoint.1)))
        .with_retry(retry(None))
        .with_http_connector(Connector::trusting(variables, "REQUESTS_CA_BUNDLE")?);
    Ok(settings.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value)))
}

/// Parses `AccountName=…;AccountKey=…`. The text holds a secret, so no message shows it.
fn connection_string(text: &str) -> Result<Vec<(AzureKey, String)>, String> {
    let part = |name: &str| {
        let mut pairs = text.split(';').filter_map(|pair| pair.split_once('='));
        pairs.find(|pair| pair.0.trim().eq_ignore_ascii_case(name)).map(|pair| pair.1.trim())
    };
    if let Some(flag) = part("UseDevelopmentStorage") {
        return Ok(vec![(AzureKey::UseEmulator, flag.into())]);
    }
    let endpoint = part("BlobEndpoint");
    let in_endpoint = endpoint.and_then(|url| url.split_once("://")?.1.split(['.', '/']).next());
    let account = (part("AccountName").or(in_endpoint))
        .ok_or("AZURE_STORAGE_CONNECTION_STRING has no AccountName and no BlobEndpoint")?;
    let usual_endpoint = format!(
        "{}://{account}.blob.{}",
        part("DefaultEndpointsProtocol").unwrap_or("https"),
        part("EndpointSuffix").unwrap_or("core.windows.net")
    );
    Ok(given([
        (AzureKey::AccountName, Some(account)),
        (AzureKey::Endpoint, Some(endpoint.unwrap_or(&usual_endpoint).trim_end_matches('/'))),
        (AzureKey::AccessKey, part("AccountKey")),
        (AzureKey::SasKey, part("SharedAccessSignature")),
    ]))
}

fn given<const N: usize>(settings: [(AzureKey, Option<&str>); N]) -> Vec<(AzureKey, String)> {
    settings.into_iter().filter_map(|(key, value)| Some((key, value?.into()))).collect()
}

fn is_http(endpoint: &str) -> bool {
    endpoint.starts_with("http://")
}

fn retry(attempts: Option<usize>) -> RetryConfig {
    let max_retries = attempts.unwrap_or(7).saturating_sub(1);
    RetryConfig { max_retries, retry_timeout: 2 * SILENCE, ..RetryConfig::default() }
}

/// Makes HTTP clients that trust these certificate authorities besides the usual ones, and whose
/// listings survive odd keys.
#[derive(Debug, Default)]
struct Connector {
    authorities: Vec<Certificate>,
    is_s3: bool,
}

impl Connector {
    /// Reads the authorities from the PEM file that the variable `name` points to, if it is set.
    fn trusting(variables: &Variables, name: &str) -> Result<Self, String> {
        let Some(path) = variables.get(name) else { return Ok(Self::default()) };
        let bundle = std::fs::read(path).map_err(|error| format!("{name}: {path}: {error}"))?;
        let authorities = Certificate::from_pem_bundle(&bundle).ok().filter(|all| !all.is_empty());
        authorities
            .map(|authorities| Self { authorities, is_s3: false })
            .ok_or_else(|| format!("{name}: {path} holds no PEM certificates"))
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let authorities = self.authorities.iter().cloned();
        let options = authorities.fold(options.clone(), ClientOptions::with_root_certificate);
        let client =
            Impatient { client: ReqwestConnector::default().connect(&options)?, is_s3: self.is_s3 };
        Ok(HttpClient::new(OddKeyReplacer(HttpClient::new(client))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(pairs: &str) -> Variables {
        let pairs = pairs.split(' ').map(|pair| pair.split_once('=').unwrap());
        Variables(pairs.map(|(name, value)| (name.into(), value.into())).collect())
    }

    /// The account, endpoint and key that the client ends up with.
    fn azure_settings(url: &str, pairs: &str) -> String {
        let builder = azure(&url.parse().unwrap(), &variables(pairs)).unwrap();
        let keys =
            [AzureKey::AccountName, AzureKey::Endpoint, AzureKey::AccessKey, AzureKey::SasKey];
        keys.iter().filter_map(|key| builder.get_config_value(key)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn azure_takes_the_variables_of_its_own_tools_unless_they_are_another_accounts() {
        let text =
            "AZURE_STORAGE_CONNECTION_STRING=accountname=a;AccountKey=eA==;EndpointSuffix=example";
        let signed = "AZURE_STORAGE_CONNECTION_STRING=BlobEndpoint=https://a.example/;SharedAccessSignature=sig=x";
        for (url, pairs, settings) in [
            ("az://c", "AZURE_STORAGE_ACCOUNT=a AZURE_STORAGE_KEY=eA==", "a eA=="),
            ("az://c", text, "a https://a.blob.example eA=="),
            ("az://c", signed, "a https://a.example sig=x"),
            ("az://c", &format!("{text} AZURE_STORAGE_ACCOUNT_NAME=b"), "b"),
            ("abfss://c@b.dfs.core.windows.net", text, ""),
        ] {
            assert_eq!(azure_settings(url, pairs), settings, "{pairs}");
        }
    }

    #[test]
    fn s3_takes_the_variables_of_its_own_tools() {
        let builder = |pairs: &str| s3(&"s3://b".parse().unwrap(), &variables(pairs));
        let endpoint = |pairs| builder(pairs).unwrap().get_config_value(&S3Key::Endpoint);
        assert_eq!(
            endpoint("AWS_USE_FIPS_ENDPOINT=true AWS_DEFAULT_REGION=x AWS_REGION=us-east-2")
                .unwrap(),
            "https://b.s3-fips.us-east-2.amazonaws.com"
        );
        assert_eq!(endpoint("AWS_ENDPOINT_URL=x AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=true"), None);
        assert!(builder("AWS_EC2_METADATA_DISABLED=true").unwrap_err().contains("no credentials"));
        assert!(builder("AWS_CA_BUNDLE=Cargo.toml").unwrap_err().contains("no PEM certificates"));
    }
}
