//! Which control ids exist.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Default, Deserialize)]
pub(super) struct Frameworks {
    cis: Vec<usize>,
    hipaa: Vec<String>,
    iso: BTreeMap<String, usize>,
    soc2: BTreeMap<String, usize>,
    ccm: BTreeMap<String, usize>,
    nist: BTreeMap<String, Vec<usize>>,
}

impl Frameworks {
    /// The table is compiled in. If it did not parse, the tests of the built-in rules would fail.
    pub(super) fn load() -> Self {
        toml::from_str(include_str!("controls.toml")).unwrap_or_default()
    }

    /// The usual spelling of an id, if it names a control of the framework.
    pub(super) fn spelling(&self, framework: &str, id: &str) -> Option<String> {
        let (written, id) = (id, id.to_uppercase());
        let number = |digits: &str, most: usize| {
            digits.parse().ok().filter(|number| (1..=most).contains(number))
        };
        match framework {
            "cis" => {
                let (control, safeguard) = id.split_once('.')?;
                let control = number(control, self.cis.len())?;
                Some(format!("{control}.{}", number(safeguard, *self.cis.get(control - 1)?)?))
            }
            "hipaa" => {
                let (section, paragraphs) = written.trim_start_matches('§').split_once('(')?;
                let is_plain = |part: &str| {
                    !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric())
                };
                let is_known = self.hipaa.iter().any(|known| known == section);
                (is_known && paragraphs.strip_suffix(')')?.split(")(").all(is_plain))
                    .then(|| format!("{section}({paragraphs}"))
            }
            "iso" => {
                let (theme, control) = id.trim_start_matches("A.").split_once('.')?;
                Some(format!("A.{theme}.{}", number(control, *self.iso.get(theme)?)?))
            }
            "soc2" => {
                let (series, criterion) = id.split_once('.')?;
                Some(format!("{series}.{}", number(criterion, *self.soc2.get(series)?)?))
            }
            "ccm" => {
                let (domain, control) = id.split_once('-')?;
                Some(format!("{domain}-{:02}", number(control, *self.ccm.get(domain)?)?))
            }
            _ => {
                let (family, rest) = id.split_once('-')?;
                let controls = self.nist.get(family)?;
                let mut parts = rest.trim_end_matches(')').splitn(2, ['(', '.']);
                let control = number(parts.next()?, controls.len())?;
                Some(match parts.next() {
                    Some(enhancement) => format!(
                        "{family}-{control}({})",
                        number(enhancement, *controls.get(control - 1)?)?
                    ),
                    None => format!("{family}-{control}"),
                })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Frameworks;

    #[test]
    fn ids_of_hipaa_iso_and_soc2_are_respelt_or_refused() {
        for (framework, id, usual) in [
            ("hipaa", "§164.308(a)(1)(ii)(D)", Some("164.308(a)(1)(ii)(D)")),
            ("hipaa", "164.312(a", None),
            ("hipaa", "164.502(a)", None),
            ("iso", "8.22", Some("A.8.22")),
            ("iso", "A.9.1.1", None),
            ("soc2", "cc6.1", Some("CC6.1")),
            ("soc2", "CC6.9", None),
        ] {
            assert_eq!(Frameworks::load().spelling(framework, id).as_deref(), usual, "{id}");
        }
    }
}
