//! Queries for cvc5, through Cedar's symbolic compiler.
//!
//! The compiler handles one request, but a verdict combines three: the pool's, the node's and the
//! workload's. So a query is a [`Formula`] over all their facts, written as one Cedar policy whose
//! context holds those facts.

mod encoding;

use std::collections::BTreeMap;
use std::time::Duration;

use cedar_policy::{Policy, RequestEnv, Schema};
use cedar_policy_symcc::solver::LocalSolver;
use cedar_policy_symcc::{CedarSymCompiler, CompiledPolicy, CompiledSchema};
use poolproof_engine::facts::Value;
use poolproof_engine::policy::{Rule, Vocabulary};
use poolproof_evidence::Scope;
use tokio::process::Command;
use tokio::runtime::Runtime;

use self::encoding::Encoding;
use crate::formula::{Formula, Variable};

/// A value for each variable of a formula.
pub(crate) type Model = BTreeMap<Variable, Value>;

/// How to run the solver.
#[derive(Clone, Debug)]
pub struct SolverOptions {
    /// The cvc5 program.
    pub program: std::ffi::OsString,
    /// The time limit for each query.
    pub timeout: Duration,
}

/// Why a query has no answer. This never counts as a proof.
pub(crate) type Unknown = String;

pub(crate) struct Solver {
    runtime: Runtime,
    /// Dropped after a hang or a crash, since the solver's state is then unknown.
    compiler: Result<CedarSymCompiler<LocalSolver>, Unknown>,
    timeout: Duration,
}

fn error_text(error: impl std::fmt::Display) -> String {
    error.to_string()
}

/// Why the solver cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum SolverError {
    #[error("cannot start the solver `{}`: install cvc5 (on Debian, `apt-get install cvc5`), or set CVC5 to its path", .0.display())]
    NotFound(std::path::PathBuf),
    /// The rules cannot be given to it, or it failed. The text says how.
    #[error("{0}")]
    Failed(String),
}

impl Solver {
    pub(crate) fn start(options: &SolverOptions) -> Result<Self, SolverError> {
        let failed = |error: &dyn std::fmt::Display| SolverError::Failed(error.to_string());
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| failed(&error))?;
        let mut command = Command::new(&options.program);
        command.args(["--lang", "smt"]).kill_on_drop(true);
        let solver = runtime
            .block_on(async { LocalSolver::from_command(&mut command) })
            .map_err(|_| SolverError::NotFound(options.program.clone().into()))?;
        Ok(Self {
            compiler: Ok(CedarSymCompiler::new(solver).map_err(|error| failed(&error))?),
            runtime,
            timeout: options.timeout,
        })
    }

    fn ask<T, E: std::fmt::Display>(
        &mut self,
        question: impl AsyncFnOnce(&mut CedarSymCompiler<LocalSolver>) -> Result<T, E>,
    ) -> Result<T, Unknown> {
        let compiler = self.compiler.as_mut().map_err(|why| why.clone())?;
        let answer = match self
            .runtime
            .block_on(async { tokio::time::timeout(self.timeout, question(compiler)).await })
        {
            Ok(answer) => answer.map_err(|error| format!("the solver gave no answer: {error}")),
            Err(_) => {
                Err(format!("the solver did not answer within {} s", self.timeout.as_secs_f64()))
            }
        };
        answer.inspect_err(|why| {
            let _context = self.runtime.enter();
            self.compiler = Err(why.clone());
        })
    }

    /// A request for which `formula` holds. `None` proves that there is none.
    pub(crate) fn example_of(
        &mut self,
        formula: &Formula,
        vocabularies: &[&Vocabulary],
    ) -> Result<Option<Model>, Unknown> {
        let encoding = Encoding::of(formula, vocabularies)?;
        let (schema, _) = Schema::from_cedarschema_str(&encoding.schema()).map_err(error_text)?;
        let policy = Policy::parse(None, encoding.policy()).map_err(error_text)?;
        let compiled =
            compile(&policy, &CompiledSchema::new(&schema).map_err(error_text)?, "ask", "Work")?;
        let found = self.ask(async |compiler| {
            compiler.check_never_matches_with_counterexample_opt(&compiled).await
        })?;
        found.map(|found| encoding.model(&found.request)).transpose()
    }

    /// Whether a rule, just as the engine runs it, can never raise an error.
    pub(crate) fn never_errors(
        &mut self,
        rule: &Rule,
        schema: &CompiledSchema,
    ) -> Result<bool, Unknown> {
        let resource = if rule.scope == Scope::Pool { "Pool" } else { "Node" };
        for (action, _) in [("host", rule.actions.host), ("run", rule.actions.run)]
            .into_iter()
            .filter(|(_, asked)| *asked)
        {
            let compiled = compile(rule.policy(), schema, action, resource)?;
            if !self.ask(async |compiler| compiler.check_never_errors_opt(&compiled).await)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn compile(
    policy: &Policy,
    schema: &CompiledSchema,
    action: &str,
    resource: &str,
) -> Result<CompiledPolicy, Unknown> {
    let action = format!("Action::\"{action}\"").parse().map_err(error_text)?;
    let request = RequestEnv::new(
        "Work".parse().map_err(error_text)?,
        action,
        resource.parse().map_err(error_text)?,
    );
    CompiledPolicy::compile(policy, &request, schema).map_err(error_text)
}
