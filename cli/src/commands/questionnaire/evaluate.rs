use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use clap::Args;
use jiff::Timestamp;
use poolproof_audit::Assessment;
use poolproof_audit::buyer::PackReview;
use poolproof_audit::questionnaire::{Edition, Form, Qualification};
use poolproof_audit::report::{self, Section};
use poolproof_evidence::{Class, PoolName, bounds};
use poolproof_files::NewFiles;
use poolproof_site::Site;
use poolproof_site::pack::Pack;
use serde_json::json;

use super::{ExtraQuestions, Outcome};
use crate::arguments::{self, Moment, SiteFolder};
use crate::inputs;
use crate::output::{self, Failure, Output};
use crate::packs::{RequirementOptions, TrustOptions};

#[derive(Args)]
pub(crate) struct Evaluate {
    /// Questionnaires and packs. Files whose names match up to the first dot belong to one
    /// provider; or write NAME=FILE. Of two packs of one pool, the earlier is compared with the later
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The class of your work: sensitive, restricted or an alias [default: the questionnaires', or else the packs']
    #[arg(long, value_parser = super::class)]
    class: Option<Class>,
    #[command(flatten)]
    trust: TrustOptions,
    #[command(flatten)]
    requirements: RequirementOptions,
    /// Also write the report: .html, or a row for each question as .xlsx or .csv
    #[arg(long, value_name = "FILE", value_parser = real_file)]
    report: Option<PathBuf>,
    /// Leave the appendix out of an HTML report
    #[arg(long, requires = "report")]
    no_appendix: bool,
    /// Treat the questionnaires as this edition instead of detecting it
    #[arg(long)]
    edition: Option<Edition>,
    /// For one questionnaire and no pack: the pool of the site whose evidence to use
    #[arg(long)]
    pool: Option<PoolName>,
    /// Evaluate the site, or the packs' ages, as of this time (RFC 3339)
    #[arg(long, value_name = "TIME", default_value = "now")]
    at: Moment,
    #[command(flatten)]
    added: ExtraQuestions,
    #[command(flatten)]
    site: SiteFolder,
    #[command(flatten)]
    output: Output,
}

fn real_file(name: &str) -> Result<PathBuf, &'static str> {
    if name == "-" { Err("standard output has the result: name a file") } else { Ok(name.into()) }
}

#[derive(Default)]
struct Provider {
    /// Its name and bytes.
    questionnaire: Option<(String, Vec<u8>)>,
    pack: Option<Pack>,
    previous: Option<Pack>,
}

impl Provider {
    /// Returns false unless it is the first pack, or the second of the same pool from another time.
    fn add_pack(&mut self, mut pack: Pack) -> bool {
        let Some(other) = &mut self.pack else {
            self.pack = Some(pack);
            return true;
        };
        let is_comparable =
            other.contents.pool == pack.contents.pool && other.contents.at != pack.contents.at;
        if pack.contents.at > other.contents.at {
            std::mem::swap(other, &mut pack);
        }
        self.previous.replace(pack).is_none() && is_comparable
    }
}

impl Evaluate {
    pub(super) fn run(self) -> Outcome {
        let (questions, providers, now) =
            (self.added.questions()?, self.providers()?, self.at.resolve());
        let is_alone =
            providers.len() == 1 && providers.values().all(|provider| provider.pack.is_none());
        if self.pool.is_some() && !is_alone {
            return Err("--pool is for one questionnaire with no pack".into());
        }
        if self.site.is_named() {
            Site::open(&self.site.path)?;
        }
        let mut forms = Vec::new();
        for provider in providers.values() {
            let file = provider.questionnaire.as_ref();
            forms.push(
                file.map(|(name, bytes)| Form::read(name, bytes, &questions, self.edition))
                    .transpose()?,
            );
        }
        let class = self.class_of(&forms, &providers)?;

        let (trust, requirements, mut results) =
            (self.trust.trust()?, self.requirements.read()?, Vec::new());
        for ((name, provider), form) in providers.iter().zip(&forms) {
            let review = match &provider.pack {
                Some(pack) => PackReview::of(pack, (&trust, &requirements), class, now)?,
                None if is_alone && (self.pool.is_some() || !self.site.is_absent()) => {
                    self.of_site(name, class, now)?
                }
                None => PackReview::default(),
            };
            let (mut evaluation, assessment) =
                review.evaluate(name.clone(), class, &questions, form.as_ref());
            if let Some((pack, assessment)) = provider.previous.as_ref().zip(assessment.as_ref()) {
                // An earlier pack may be of any age.
                let review =
                    PackReview::of(pack, (&trust, &requirements), class, pack.contents.at)?;
                evaluation
                    .compare(assessment, review.evaluate(name.clone(), class, &questions, None));
            }
            results.push((evaluation, assessment));
        }
        if let Some(path) = &self.report {
            let sections = results.iter().map(|(evaluation, assessment)| Section {
                assessment: assessment.as_ref(),
                evaluation: Some(evaluation),
            });
            self.write_report(path, &Vec::from_iter(sections))?;
        }
        let evaluations: Vec<_> = results.iter().map(|(evaluation, _)| evaluation).collect();
        self.output.show(&json!({ "at": now, "providers": evaluations }), |page| {
            output::answers::write(page, &evaluations)
        })?;
        Ok(evaluations
            .iter()
            .all(|evaluation| evaluation.result == Qualification::Qualified)
            .into())
    }

    fn write_report(&self, path: &Path, sections: &[Section<'_>]) -> Result<(), Failure> {
        let bytes = match path.extension().map(|ending| ending.to_ascii_lowercase()) {
            Some(ending) if ending == "xlsx" => report::xlsx(sections)?,
            Some(ending) if ending == "csv" => report::csv(sections)?,
            _ => {
                return Ok(output::files::write_report(
                    path,
                    &report::for_buyer(sections, !self.no_appendix),
                )?);
            }
        };
        // A spreadsheet of that name may be a provider's answers, or have the buyer's own notes.
        let mut files = NewFiles::default();
        files.add(path.to_owned(), bytes);
        Ok(files.create().map(drop)?)
    }

    /// The class to evaluate for. A pack's class has the lowest priority, since the provider chose
    /// it.
    fn class_of(
        &self,
        forms: &[Option<Form<'_>>],
        providers: &BTreeMap<String, Provider>,
    ) -> Result<Class, Failure> {
        let forms = || forms.iter().flatten();
        if let Some(class) = self.class.or(forms().filter_map(Form::class).max()) {
            forms().try_for_each(|form| form.check_class(class))?;
            return Ok(class);
        }
        let packs = providers.values().filter_map(|provider| provider.pack.as_ref());
        let classes: BTreeSet<_> = packs.map(|pack| pack.class().max(Class::Sensitive)).collect();
        if classes.len() > 1 {
            return Err(
                "the packs are for different classes of work: give yours with --class".into()
            );
        }
        Ok(classes.first().copied().unwrap_or(Class::Sensitive))
    }

    fn providers(&self) -> Result<BTreeMap<String, Provider>, Failure> {
        let (mut providers, mut is_named) = (BTreeMap::<String, Provider>::new(), false);
        for (given, path) in self.files.iter().map(|path| inputs::named_file::<String>(path)) {
            let file = inputs::short_name(path);
            is_named |= given.is_some();
            let name =
                given.unwrap_or_else(|| file.split('.').next().unwrap_or_default().to_owned());
            let (bytes, provider) = (
                poolproof_files::read_limited(path, bounds::PACK_BYTES)?,
                providers.entry(name.clone()).or_default(),
            );
            let (sort, is_second) = if Pack::is_one(&bytes) {
                ("packs", !provider.add_pack(Pack::read(&file, &bytes)?))
            } else {
                ("questionnaires", provider.questionnaire.replace((file, bytes)).is_some())
            };
            if is_second {
                return Err(format!(
                    "two {sort} are both called `{name}`: tell them apart as NAME=FILE"
                )
                .into());
            }
        }
        // A single questionnaire and a single pack belong together, whatever their names.
        let packs = providers.values().filter(|provider| provider.pack.is_some()).count();
        if !is_named && (self.files.len(), providers.len(), packs) == (2, 2, 1) {
            let pack = providers.values_mut().find_map(|provider| provider.pack.take());
            providers.retain(|_, provider| provider.questionnaire.is_some());
            providers.values_mut().zip([pack]).for_each(|(provider, pack)| provider.pack = pack);
        }
        Ok(providers)
    }

    fn of_site(&self, provider: &str, class: Class, at: Timestamp) -> Result<PackReview, Failure> {
        self.requirements.refuse_for_site()?;
        let site = Site::open(&self.site.path)?;
        let config = site.engine().config();
        let namesake = provider.parse().ok().filter(|name| config.pool(name).is_ok());
        let pool = &arguments::one_pool(config, self.pool.as_ref().or(namesake.as_ref()))?.name;
        let assessment = Assessment::for_buyer(site.engine(), &site.evidence(at), pool, class, at)?;
        let note = format!("The evidence is the site's, for the pool {pool}, as of {at}.");
        Ok(PackReview { assessment: Some(assessment), notes: vec![note], ..PackReview::default() })
    }
}
