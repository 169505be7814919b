"""Rewrites a file so that it holds all of its mutants, each behind the switch of switch.rs."""

import re
from collections import defaultdict
from collections.abc import Iterator

import tree_sitter_rust
from listing import Mutant, without_vec
from tree_sitter import Language, Node, Parser

PARSER = Parser(Language(tree_sitter_rust.language()))
OPERATIONS = ("binary_expression", "unary_expression", "compound_assignment_expr")


def parse(source: bytes) -> Node:
    return PARSER.parse(without_vec(source)).root_node


def upwards(node: Node | None) -> Iterator[Node]:
    while node is not None:
        yield node
        node = node.parent


def field(node: Node, name: str) -> Node:
    child = node.child_by_field_name(name)
    assert child is not None, f"no {name} in {node}"
    return child


def around(root: Node, mutant: Mutant) -> list[Node]:
    return list(upwards(root.descendant_for_byte_range(mutant.start, mutant.end)))


def is_constant(root: Node, mutant: Mutant) -> bool:
    """Whether the compiler evaluates it, so that no switch can reach it."""
    for node in around(root, mutant):
        if node.type == "closure_expression":
            return False
        if node.type in ("const_item", "static_item"):
            break
        if node.type == "function_item":
            return b"const fn" in head(node)
    return True


def head(function: Node) -> bytes:
    """What comes before its body."""
    return (function.text or b"")[: field(function, "body").start_byte - function.start_byte]


def site_of(root: Node, mutant: Mutant) -> Node | None:
    """What is copied to make the mutant.

    `None` for what Rust refuses: `||` in a chain of `let`, and a `match` that lacks a case.
    """
    nodes = around(root, mutant)

    def nearest(kind: str) -> Node:
        return next(node for node in nodes if node.type == kind)

    match mutant.genre:
        case "FnValue":
            functions = (node for node in nodes if node.type == "function_item")
            return next(field(it, "body") for it in functions if it.start_byte < mutant.start)
        case "MatchArm":
            arms = (arm.child_by_field_name("pattern") for arm in nearest("match_block").children)
            has_default = any(arm and arm.text == b"_" for arm in arms)
            return field(nearest("match_arm"), "pattern") if has_default else None
        case "MatchArmGuard":
            return field(nearest("match_pattern"), "condition")
        case "StructField":
            return nearest("struct_expression")
    # Another operator may bind otherwise, so the whole chain of operators is copied.
    site = None
    for node in nodes[1:]:
        if node.type not in OPERATIONS:
            break
        site = node
    return site


def marked(mutant: Mutant, text: bytes) -> bytes:
    return b"/*<%d*/ %s /*>*/" % (mutant.id, text)


def mutant_at(rewritten: bytes, start: int) -> int | None:
    """The mutant whose code is at that offset."""
    mark = re.match(rb"/\*<(\d+)\*/", rewritten[max(rewritten.rfind(b"/*<", 0, start), 0) :])
    is_open = rewritten.rfind(b"/*<", 0, start) > rewritten.rfind(b"/*>*/", 0, start)
    return int(mark[1]) if mark and is_open else None


def switch(source: bytes, site: Node, original: bytes, mutants: list[Mutant]) -> bytes:
    pick = b"crate::switch::pick(&%a)" % [mutant.id for mutant in mutants]

    def arms(before: bytes, after: bytes) -> bytes:
        return b"".join(
            b"%d => %s, " % (it.id, marked(it, before + it.replacement + after)) for it in mutants
        )

    if site.type == "match_pattern":
        return b"%s if %s == 0" % (original, pick)
    if site.type != "block":
        copies = b""
        for it in mutants:
            copy = (
                source[site.start_byte : it.start] + it.replacement + source[it.end : site.end_byte]
            )
            copies += b"%d => %s, " % (it.id, marked(it, copy))
        return b"(match %s { 0 => %s, %s _ => unreachable!() })" % (pick, original, copies)
    assert site.parent is not None
    if b"-> impl Iterator" not in head(site.parent):
        return b"{ match %s { %s _ => {} } %s }" % (pick, arms(b"return ", b""), original)
    # A function has one type of iterator, which here chains the original and the replacement.
    return b"""{
        let picked = %s;
        let original = (if picked == 0 { Some(%s) } else { None }).into_iter().flatten();
        crate::switch::or_else(original, match picked { %s _ => Vec::new() })
    }""" % (pick, original, arms(b"Vec::from_iter(", b")"))


def rewrite(source: bytes, mutants: list[Mutant]) -> bytes:
    root = parse(source)
    sites: dict[Node | None, list[Mutant]] = defaultdict(list)
    for mutant in mutants:
        sites[site_of(root, mutant)].append(mutant)

    def text_of(node: Node) -> bytes:
        text, done = b"", node.start_byte
        for child in node.children:
            text += source[done : child.start_byte] + text_of(child)
            done = child.end_byte
        text += source[done : node.end_byte]
        return switch(source, node, text, sites[node]) if node in sites else text

    return text_of(root)


def wrap(source: bytes, function: str, template: str) -> bytes:
    """Puts the body of a function in the place of `BODY` in the template."""
    start = source.index(f"fn {function}(".encode())
    nodes = upwards(parse(source).descendant_for_byte_range(start, start + 1))
    body = field(next(node for node in nodes if node.type == "function_item"), "body")
    wrapped = template.encode().replace(b"BODY", source[body.start_byte : body.end_byte])
    return source[: body.start_byte] + wrapped + source[body.end_byte :]
