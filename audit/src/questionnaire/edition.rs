//! Detects which questionnaire and edition a file is. Question ids differ between editions.

use std::str::FromStr;

use serde::Serialize;

use super::normalised;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edition {
    Caiq301,
    /// Also CAIQ Lite, which uses the same ids.
    Caiq40,
    Caiq41,
    AiCaiq11,
    HecvatFull211,
    HecvatLite211,
    HecvatFull3,
    HecvatLite3,
    Hecvat41,
    /// CoSN's questionnaire for schools. Its version number is its own.
    K12CvatLite41,
}

impl Edition {
    const ALL: [Self; 10] = [
        Self::Caiq301,
        Self::Caiq40,
        Self::Caiq41,
        Self::AiCaiq11,
        Self::HecvatFull211,
        Self::HecvatLite211,
        Self::HecvatFull3,
        Self::HecvatLite3,
        Self::Hecvat41,
        Self::K12CvatLite41,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Caiq301 => "caiq-3.0.1",
            Self::Caiq40 => "caiq-4.0",
            Self::Caiq41 => "caiq-4.1",
            Self::AiCaiq11 => "ai-caiq-1.1",
            Self::HecvatFull211 => "hecvat-full-2.11",
            Self::HecvatLite211 => "hecvat-lite-2.11",
            Self::HecvatFull3 => "hecvat-full-3",
            Self::HecvatLite3 => "hecvat-lite-3",
            Self::Hecvat41 => "hecvat-4.1",
            Self::K12CvatLite41 => "k12cvat-lite-4.1",
        }
    }

    /// Which of a workbook's sheets hold the vendor's answers. The others are for the buyer or
    /// hidden, and repeat the ids.
    pub(super) fn vendors_sheets(self, names: &[&str]) -> Vec<bool> {
        const OTHERS: [&str; 9] = [
            "evaluation",
            "analyst",
            "questions",
            "autoresponses",
            "backend",
            "summary",
            "crosswalk",
            "highrisk",
            "values",
        ];
        let names = Vec::from_iter(names.iter().map(|name| normalised(name)));
        // Until version 4, the vendor's one sheet has the questionnaire's name.
        let is_named = |name: &String| name.contains("cvat");
        let is_vendors = |name: &String| match self {
            Self::Caiq301 | Self::Caiq40 | Self::Caiq41 | Self::AiCaiq11 => true,
            _ if self != Self::Hecvat41 && names.iter().any(is_named) => is_named(name),
            _ => names.len() == 1 || !OTHERS.iter().any(|other| name.contains(other)),
        };
        names.iter().map(is_vendors).collect()
    }

    fn choices() -> String {
        Self::ALL.map(Self::name).join(", ")
    }

    /// Detects the edition from the titles above the questions, and from the ids. `None` if no id
    /// belongs to any edition. Text from `elsewhere` is tried last, since an introduction may
    /// mention other editions.
    pub(super) fn detect(
        titles: &[&str],
        elsewhere: &[&str],
        ids: &[&str],
    ) -> Result<Option<Self>, String> {
        let says = |words: &[&str]| {
            titles.iter().any(|title| words.iter().any(|word| normalised(title).contains(word)))
        };
        let has = |domains: &[&str]| {
            ids.iter()
                .any(|id| id.split_once('-').is_some_and(|(domain, _)| domains.contains(&domain)))
        };
        let is_lite = ids.iter().any(|id| is_hecvat_id(id) && id.starts_with("HL"));
        let family = if ids.iter().any(|id| is_caiq_id(id)) {
            if has(&["MDS"]) || says(&["aicaiq", "aicontrolsmatrix"]) { "ai-caiq" } else { "caiq" }
        } else if ids.iter().any(|id| is_hecvat_id(id))
            && (says(&["cvat"])
                || is_lite
                || has(&["GNRL", "REQU", "DATA", "DCTR", "VULN", "FIDP", "CHNG", "PPPR"]))
        {
            match (is_lite, says(&["k12"]), says(&["hecvatonprem"])) {
                (true, true, _) => "k12cvat-lite",
                (true, false, _) => "hecvat-lite",
                (false, _, true) => "hecvat-on-premise",
                (false, _, false) => "hecvat",
            }
        } else {
            return Ok(None);
        };
        // Some domains exist in only one edition. Version 3's ids are ambiguous, since 3.1 reuses
        // them for other questions.
        let by_ids = match (
            has(&["AAC", "DSI", "EKM", "GRM", "MOS"]),
            has(&["A&A", "CEK", "DSP", "GRC", "LOG", "UEM"]),
            has(&["IVS"]),
            has(&["I&S"]),
        ) {
            _ if family != "caiq" => "",
            (true, false, _, false) => "3",
            (false, true, true, false) => "4.0",
            (false, _, false, true) => "4.1",
            (false, true, false, false) => "4",
            _ => "",
        };
        let version = match stated_version(titles).or_else(|| stated_version(elsewhere)) {
            Some(stated) if by_ids.starts_with(&stated) => by_ids.to_owned(),
            Some(stated) if !stated.starts_with(by_ids) && Self::of(family, &stated).is_some() => {
                return Err(format!(
                    "it calls itself {family} {stated}, and has the ids of {by_ids}"
                ));
            }
            stated => stated.unwrap_or(by_ids.to_owned()),
        };
        // Version 4 merged Full and Lite.
        let family = if family == "hecvat" && version.starts_with(['2', '3']) {
            "hecvat-full"
        } else {
            family
        };
        Self::of(family, &version).map(Some).ok_or_else(|| match version.as_str() {
            "" => format!("it does not say which edition of {family} it is"),
            _ => format!("it is {family} {version}, which is not one known edition"),
        })
    }

    fn of(family: &str, version: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|edition| {
            format!("{family}-{version}.").starts_with(&format!("{}.", edition.name()))
        })
    }

    pub(super) fn advice() -> String {
        format!(
            "ids change their meaning between editions; if you know it to be one of {}, give --edition",
            Self::choices()
        )
    }
}

impl FromStr for Edition {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL
            .into_iter()
            .find(|edition| edition.name() == name)
            .ok_or_else(|| format!("choose from {}", Self::choices()))
    }
}

impl Serialize for Edition {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// The first version number after a questionnaire's name, or else one that stands alone.
fn stated_version(titles: &[&str]) -> Option<String> {
    let after = |marks: &[&str], title: &str| {
        let title = title.to_lowercase();
        let rest = marks.iter().find_map(|mark| Some(title.split_once(mark)?.1.to_owned()))?;
        let (gap, digits) = rest.split_at(rest.find(|c: char| c.is_ascii_digit())?);
        let version =
            digits.split(|c: char| !c.is_ascii_digit() && c != '.').next()?.trim_end_matches('.');
        // Do not mistake a year for a version.
        (gap.len() < 20 && version.split('.').next()?.len() == 1).then(|| version.to_owned())
    };
    let named =
        titles.iter().find_map(|title| after(&["caiq", "cvat", "initiative questionnaire"], title));
    named.or_else(|| {
        titles.iter().find_map(|title| after(&["version", "\0v"], &format!("\0{title}")))
    })
}

fn has_shape(id: &str, shape: &str) -> bool {
    let fits = |(c, wanted): (char, char)| match wanted {
        'A' => c.is_ascii_uppercase() || c == '&',
        '0' => c.is_ascii_digit(),
        _ => c == wanted,
    };
    id.len() == shape.len() && id.chars().zip(shape.chars()).all(fits)
}

pub(super) fn is_caiq_id(id: &str) -> bool {
    has_shape(id, "AAA-00.0") || has_shape(id, "AAA-00.00")
}

pub(super) fn is_hecvat_id(id: &str) -> bool {
    has_shape(id, "AAAA-00")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edition_is_read_and_never_guessed() {
        let cases: [(&[&str], &[&str], &str); 21] = [
            (&["CAIQv4.0.3"], &["TVM-06.1"], "caiq-4.0"),
            (&["v4.1.0", "Some title"], &["TVM-06.1"], "caiq-4.1"),
            (&["Our CAIQ 2026", "CAIQ Lite version 4.0.3"], &["IVS-06.1"], "caiq-4.0"),
            (&["CAIQ v4"], &["I&S-06.1"], "caiq-4.1"),
            (&[], &["IVS-06.1", "LOG-03.1"], "caiq-4.0"),
            (&["CSA CAIQ v3.0.1"], &["IVS-06.1", "AAC-02.2"], "caiq-3.0.1"),
            (&["AI-CAIQv1.1.0"], &["I&S-06.1"], "ai-caiq-1.1"),
            (&["HECVAT", "Version 4.1.4"], &["DATA-19"], "hecvat-4.1"),
            (&["CAIQ v3.1"], &["AAC-02.2"], "it is caiq 3.1,"),
            (&["CAIQ v5.0"], &["LOG-03.1"], "it is caiq 5.0,"),
            (&["AI-CAIQ v1.0.2"], &["MDS-08.1"], "it is ai-caiq 1.0.2,"),
            (&["CAIQ v4.0.3"], &["I&S-06.1"], "it calls itself caiq 4.0.3, and has the ids of 4.1"),
            (&[], &["IVS-06.1"], "it does not say"),
            (&["HECVAT Full 3.06"], &["DATA-19"], "hecvat-full-3"),
            (&["HECVAT - Full", "Version 2.11"], &["DATA-01"], "hecvat-full-2.11"),
            (
                &["HECVAT - Lite | Vendor Response", "Version 3.04"],
                &["GNRL-01", "HLDA-01"],
                "hecvat-lite-3",
            ),
            (&["Version 2.11"], &["HLDA-01"], "hecvat-lite-2.11"),
            (&["CoSN K-12CVAT", "Version 4.1"], &["GNRL-01", "HLDA-01"], "k12cvat-lite-4.1"),
            (&["Version 4.1"], &["GNRL-01", "HLDA-01"], "it is hecvat-lite 4.1,"),
            (
                &["HECVAT - On-Premise", "Version 3.04"],
                &["GNRL-01"],
                "it is hecvat-on-premise 3.04,",
            ),
            (&["HECVAT - Full", "Version 2.03"], &["DATA-01"], "it is hecvat-full 2.03,"),
        ];
        for (titles, ids, expected) in cases {
            let found = Edition::detect(titles, &[], ids)
                .map_or_else(|why| why, |edition| edition.unwrap().name().to_owned());
            assert!(found.starts_with(expected), "{titles:?}: {found}");
        }
    }
}
