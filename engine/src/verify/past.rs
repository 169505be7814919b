//! Documents that cannot count for an allow, and still say something about a node's past.

use poolproof_evidence::envelope::{Envelope, Signed};
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::syntax::time::earlier;
use poolproof_evidence::{Body, Evidence, Header, History, KindSpec, NodeName, PoolName};

use super::attribution::VerifiedSigner;
use super::document::PastOnly;
use super::{Unusable, Verified, Verifier, VerifyError, histories, names};

impl Verifier<'_> {
    /// Keeps a document that was rejected for `reason`, if all that is wrong is that its key has
    /// been revoked or its node has left the pool.
    pub(super) fn past_only(
        &self,
        source: (String, usize),
        envelope: &Envelope,
        (spec, header): (&KindSpec, Header),
        reason: VerifyError,
    ) -> Result<Verified, VerifyError> {
        let has_left = self.check_place(&header).is_err();
        let is_unsigned = matches!(reason, VerifyError::Unsigned | VerifyError::BadSignature);
        if !histories::is_folded(&spec.kind) || is_unsigned {
            return Err(reason);
        }
        // A history can excuse a lapse, so it never counts under a revoked key.
        let resolver =
            if spec.kind == History::KIND { &self.resolver } else { &self.past_resolver };
        let signers = resolver.signers_of(envelope, &spec.kind, &header);
        let found = signers.iter().find_map(|signed_by| {
            Some((signed_by, self.history_for(signed_by, &header, has_left)?))
        });
        let Some((signed_by, history)) = found else { return Err(reason) };
        let document = self.read(source, envelope, (spec, header), signed_by)?;
        if document.is_dated_ahead() {
            return Err(reason);
        }
        let past = PastOnly { reason, evidence: document.content.ok(), history };
        Ok(Verified { content: Err(Unusable::PastOnly(past.into())), ..document })
    }

    /// The history that a signer may add to. One who speaks only for the node's former pool gets a
    /// history of its own, whose incidents reach the node through its GPUs. Otherwise one pool's
    /// signer could rewrite the past of another's nodes.
    fn history_for(
        &self,
        VerifiedSigner { signer, .. }: &VerifiedSigner<'_>,
        Header { pool, node, .. }: &Header,
        has_left: bool,
    ) -> Option<NodeName> {
        let node = node.as_ref()?;
        let speaks_for_pool = signer.pools.contains(pool) || self.config.pool(pool).is_err();
        match self.config.possible_pool(node) {
            Some(now) if signer.pools.contains(&now.name) => Some(node.clone()),
            Some(_) if has_left && speaks_for_pool => format!("{node}--in--{pool}").parse().ok(),
            None if speaks_for_pool => Some(node.clone()),
            _ => None,
        }
    }

    /// Whether an envelope is signed by somebody who may vouch for a pool's past.
    pub fn vouches_for(&self, envelope: &Envelope, pool: &PoolName) -> bool {
        let header = Header { pool: pool.clone(), node: None, observed_at: self.at, boot_id: None };
        self.resolver.authorised_signer(envelope, &History::KIND, &header).is_ok()
    }

    /// A stand-in for a stored document that is damaged, from what the store knows of it. It hides
    /// older documents, and is a lapse in its node's history. `None` for a kind whose loss can
    /// only deny.
    pub fn damaged(
        &self,
        source: (String, usize),
        id: Digest,
        kind: &str,
        header: Header,
    ) -> Option<Verified> {
        let spec = self.config.kinds().get(kind).filter(|spec| !spec.accumulates)?;
        header.check_scope(spec).ok()?;
        let bare = Verified::bare(id, source, spec.kind.clone(), header);
        Some(Verified { content: Err(Unusable::Damaged), ..bare })
    }

    /// Reads a checkpoint's `gate.history` that no signer of the site has signed, as from a gate
    /// with no key. Forging one gains no more than deleting documents would. So it is refused only
    /// where it would stand for part of the hold in a pool that requires a chain.
    pub fn unsigned_history(&self, source: (String, usize), text: &str) -> Option<Verified> {
        let envelope = Signed::parse(text).and_then(Signed::into_envelope).ok()?;
        let document = names::named_document(&envelope, self.config).ok()?.ok()?;
        let header = document.header().clone();
        let node = header.node.as_ref()?;
        let pools = self
            .config
            .pools()
            .filter(|pool| pool.requires_chain && self.config.may_hold(pool, node));
        let hold_start = pools.map(|pool| earlier(self.at, pool.hold())).min();
        match document.into_evidence() {
            Evidence::History(history)
                if hold_start.is_none_or(|start| history.latest() < start) =>
            {
                Some(Verified::of_history(envelope.id(), source, header, *history))
            }
            _ => None,
        }
    }
}
