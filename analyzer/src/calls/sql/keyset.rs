//! Rewrites a statement that pages by OFFSET as one that starts after the last key.

use sqlparser::ast::{
    BinaryOperator, Expr, GroupByExpr, LimitClause, OrderByKind, OrderBySort, SelectItem, SetExpr,
    Statement,
};

use super::{and, as_one, is_column, parse, placeholder, terms};

/// There is no rewrite unless the order is by plain columns, all in one direction.
pub(crate) fn keyset(text: &str) -> Option<String> {
    let Statement::Query(mut query) = parse(text)? else { return None };
    let OrderByKind::Expressions(order) = &query.order_by.as_ref()?.kind else { return None };
    let SetExpr::Select(select) = &mut *query.body else { return None };
    let descending = order.iter().filter(|key| key.options.sort == Some(OrderBySort::Desc)).count();
    let keys: Vec<Expr> = order.iter().map(|key| key.expr.clone()).collect();
    let is_alias = |key: &Expr| {
        select.projection.iter().any(|item| match item {
            SelectItem::ExprWithAlias { alias, .. } => *key == Expr::Identifier(alias.clone()),
            _ => false,
        })
    };
    // A filter is applied before rows are combined, and so would change the combined rows.
    let combines_rows = select.distinct.is_some()
        || !matches!(&select.group_by, GroupByExpr::Expressions(groups, _) if groups.is_empty())
        || select.projection.iter().any(|item| item.to_string().contains(" OVER "));
    if combines_rows
        || descending % keys.len().max(1) != 0
        || keys.iter().any(|key| !is_column(key) || is_alias(key))
    {
        return None;
    }
    let after = Expr::BinaryOp {
        right: Box::new(as_one(keys.iter().map(|_| placeholder()).collect())),
        op: if descending > 0 { BinaryOperator::Lt } else { BinaryOperator::Gt },
        left: Box::new(as_one(keys)),
    };
    select.selection = terms(select.selection.take()).into_iter().chain([after]).reduce(and);
    let limit = match query.limit_clause.take()? {
        LimitClause::LimitOffset { limit, offset, .. } => offset.map(|_| limit)?,
        LimitClause::OffsetCommaLimit { limit, .. } => Some(limit),
    };
    query.limit_clause =
        Some(LimitClause::LimitOffset { limit, offset: None, limit_by: Vec::new() });
    Some(query.to_string())
}

#[cfg(test)]
mod tests {
    use super::keyset;

    #[test]
    fn a_page_starts_after_the_last_key() {
        let cases = [
            (
                "SELECT * FROM t ORDER BY id LIMIT ? OFFSET ?",
                "SELECT * FROM t WHERE id > ? ORDER BY id LIMIT ?",
            ),
            (
                "SELECT * FROM t WHERE a OR b ORDER BY day DESC, t.id DESC LIMIT ?, ?",
                "SELECT * FROM t WHERE (a OR b) AND (day, t.id) < (?, ?) \
                 ORDER BY day DESC, t.id DESC LIMIT ?",
            ),
        ];
        cases.iter().for_each(|(old, new)| assert_eq!(keyset(old).as_deref(), Some(*new)));
    }

    #[test]
    fn there_is_no_rewrite_that_would_change_the_rows() {
        let cases = [
            "SELECT * FROM t",
            "SELECT * FROM t ORDER BY a, b DESC",
            "SELECT * FROM t ORDER BY lower(a)",
            "SELECT a + b AS c FROM t ORDER BY c",
            "SELECT a FROM t GROUP BY a ORDER BY a",
            "SELECT a, count(*) OVER () FROM t ORDER BY a",
        ];
        cases.iter().for_each(|text| {
            assert_eq!(keyset(&format!("{text} LIMIT ? OFFSET ?")), None, "{text}")
        });
    }
}
