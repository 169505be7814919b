use std::collections::BTreeSet;

use poolproof_evidence::NodeName;
use poolproof_evidence::syntax::hostlist;
use wildmatch::WildMatch;

/// Nodes given as host lists and globs.
#[derive(Clone, Debug, Default)]
pub struct NodeSet {
    names: BTreeSet<NodeName>,
    globs: Vec<WildMatch>,
}

impl NodeSet {
    /// Adds a host list, in which `*` and `?` make an item a glob.
    pub fn add(&mut self, list: &str) -> Result<(), String> {
        for item in hostlist::expand(list)? {
            if item.contains(['*', '?']) {
                item.replace(['*', '?'], "x")
                    .parse::<NodeName>()
                    .map_err(|_| format!("`{item}` can match no node's name"))?;
                self.globs.push(WildMatch::new(&item));
            } else {
                self.names.insert(item.parse()?);
            }
        }
        Ok(())
    }

    /// Whether a name or glob in the set matches the node.
    pub fn contains(&self, node: &NodeName) -> bool {
        self.names.contains(node) || self.globs.iter().any(|glob| glob.matches(node.as_str()))
    }

    /// The nodes that are listed by name, not by glob.
    pub fn listed(&self) -> impl Iterator<Item = &NodeName> {
        self.names.iter()
    }

    /// Whether any item is a glob.
    pub fn has_globs(&self) -> bool {
        !self.globs.is_empty()
    }

    /// Whether it has no name and no glob.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.globs.is_empty()
    }

    /// A name or glob that could be in both sets.
    pub fn overlap(&self, other: &Self) -> Option<String> {
        let named = self.listed().find(|node| other.contains(node));
        let named = named.or_else(|| other.listed().find(|node| self.contains(node)));
        named.map(NodeName::to_string).or_else(|| {
            let meets = |a: &&WildMatch| {
                other.globs.iter().any(|b| globs_overlap(a.pattern_chars(), b.pattern_chars()))
            };
            self.globs.iter().find(meets).map(WildMatch::pattern)
        })
    }
}

/// Whether some name matches both globs.
fn globs_overlap(a: &[char], b: &[char]) -> bool {
    let mut seen = BTreeSet::new();
    let mut open = vec![(0, 0)];
    while let Some((i, j)) = open.pop() {
        if !seen.insert((i, j)) {
            continue;
        }
        match (a.get(i), b.get(j)) {
            (None, None) => return true,
            (Some('*'), None) => open.push((i + 1, j)),
            (None, Some('*')) => open.push((i, j + 1)),
            (Some('*'), Some(_)) | (Some(_), Some('*')) => open.extend([(i + 1, j), (i, j + 1)]),
            (Some(x), Some(y)) if x == y || *x == '?' || *y == '?' => open.push((i + 1, j + 1)),
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overlap(a: &str, b: &str) -> bool {
        let (mut first, mut second) = (NodeSet::default(), NodeSet::default());
        first.add(a).unwrap();
        second.add(b).unwrap();
        first.overlap(&second).is_some()
    }

    #[test]
    fn overlaps_are_found_between_lists_and_globs() {
        assert!(overlap("g[1-4]", "g[4-8]"));
        assert!(overlap("g*", "g7"));
        assert!(overlap("gpu-*", "*-a?"));
        assert!(!overlap("g[1-3]", "g[4-8]"));
        assert!(!overlap("a-*", "b-*"));
        assert!(!overlap("*-a", "*-b"));
    }
}
