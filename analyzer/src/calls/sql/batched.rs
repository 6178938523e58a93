//! Rewrites a statement for one item as the same statement for two. Where that would change its
//! meaning, there is no rewrite.

use sqlparser::ast::{
    BinaryOperator, CaseWhen, Expr, GroupByExpr, InTarget, Query, SelectItem, SetExpr, Statement,
    Value, helpers::attached_token::AttachedToken,
};

use super::tokens::fingerprint;
use super::{and, as_one, parse, placeholder, terms};

/// With one of these functions, the rows must be grouped by their item.
const AGGREGATES: &[&str] = &[
    "array_agg",
    "avg",
    "bool_and",
    "bool_or",
    "count",
    "group_concat",
    "json_agg",
    "jsonb_agg",
    "json_arrayagg",
    "json_group_array",
    "max",
    "min",
    "string_agg",
    "sum",
    "total",
];

/// These functions are known to work on one row at a time.
const SCALARS: &[&str] = &[
    "abs", "cast", "coalesce", "concat", "date", "length", "lower", "nullif", "round", "substr",
    "trim", "upper",
];

/// The statement for two items, if there is one that means the same.
pub(crate) fn batched(text: &str) -> Option<String> {
    let mut statement = parse(text)?;
    match &mut statement {
        Statement::Query(query) => batch_query(query)?,
        Statement::Insert(insert) => {
            let SetExpr::Values(values) = &mut *insert.source.as_mut()?.body else { return None };
            values.rows.push(values.rows.first()?.clone());
        }
        Statement::Delete(delete) if delete.limit.is_none() => {
            drop(batch_condition(&mut delete.selection)?)
        }
        Statement::Update(update) if update.limit.is_none() => {
            let key = as_one(batch_condition(&mut update.selection)?);
            for value in update
                .assignments
                .iter_mut()
                .map(|it| &mut it.value)
                .filter(|it| it.to_string().contains('?'))
            {
                *value = by_key(&key, value)?;
            }
        }
        _ => return None,
    }
    Some(statement.to_string())
}

fn batch_query(query: &mut Query) -> Option<()> {
    // A limit on all items together would give other rows than a limit on each. But without an
    // order, a limit is only an ORM's way to ask for one row, and can be dropped.
    if query.fetch.is_some() || query.limit_clause.take().is_some() && query.order_by.is_some() {
        return None;
    }
    let SetExpr::Select(select) = &mut *query.body else { return None };
    let columns: Vec<String> =
        select.projection.iter().map(|item| item.to_string().to_lowercase()).collect();
    if columns.iter().any(|column| column.contains(" over ")) {
        return None;
    }
    let keys = batch_condition(&mut select.selection)?;
    let tokens = fingerprint(&columns.join(", "));
    let tokens: Vec<&str> = tokens.split(' ').collect();
    let functions = || {
        tokens
            .windows(2)
            .filter(|at| at[1] == "(" && at[0].starts_with(char::is_alphabetic))
            .map(|at| at[0])
    };
    let aggregates = functions().any(|name| AGGREGATES.contains(&name));
    // An unknown function may be an aggregate, and would then mix the rows of all items.
    if !aggregates && !functions().all(|name| SCALARS.contains(&name)) {
        return None;
    }
    let GroupByExpr::Expressions(groups, _) = &mut select.group_by else { return None };
    // Each row must say which item it is for.
    for key in keys.into_iter().rev() {
        if (aggregates || !groups.is_empty()) && !groups.contains(&key) {
            groups.insert(0, key.clone());
        }
        let item = SelectItem::UnnamedExpr(key);
        if !select.projection.contains(&item) && !columns.iter().any(|column| column == "*") {
            // It goes at the end, so that `ORDER BY 1` keeps its meaning.
            select.projection.push(item);
        }
    }
    Some(())
}

/// Turns `a = ?` into `a IN (?, ?)`, and returns the key's columns. It cannot be seen which of
/// several values changes from call to call, so all of them form the key: `(a, b) IN (…)`.
fn batch_condition(condition: &mut Option<Expr>) -> Option<Vec<Expr>> {
    let (mut keys, mut others) = (Vec::new(), Vec::new());
    for term in terms(condition.take()) {
        match term {
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right }
                if is_value(&left) != is_value(&right) =>
            {
                keys.push(if is_value(&left) { *right } else { *left });
            }
            Expr::In { expr, target: InTarget::List(list), negated: false, .. }
                if list.iter().all(is_value) =>
            {
                keys.push(*expr)
            }
            other => others.push(other),
        }
    }
    let row = as_one(keys.iter().map(|_| placeholder()).collect());
    let list = Expr::In {
        global: false,
        expr: Box::new(as_one(keys.clone())),
        target: InTarget::List(vec![row.clone(), row]),
        negated: false,
    };

    *condition = Some(others.into_iter().fold(list, and));
    (!keys.is_empty()).then_some(keys)
}

/// Gives each item its own value: `CASE key WHEN ? THEN value WHEN ? THEN value END`.
fn by_key(key: &Expr, value: &Expr) -> Option<Expr> {
    let arm = CaseWhen { condition: placeholder(), result: value.clone() };
    (!matches!(key, Expr::Tuple(_))).then(|| Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: Some(Box::new(key.clone())),
        conditions: vec![arm.clone(), arm],
        else_result: None,
    })
}

fn is_value(expression: &Expr) -> bool {
    match expression {
        Expr::Cast { expr, .. } => is_value(expr),
        Expr::Value(value) => matches!(value.value, Value::Placeholder(_)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::batched;

    #[test]
    fn a_statement_for_one_item_becomes_one_for_two() {
        let cases = [
            ("SELECT * FROM t WHERE id = ?", "SELECT * FROM t WHERE id IN (?, ?)"),
            (
                "select name from t where ? = t.id limit ?",
                "SELECT name, t.id FROM t WHERE t.id IN (?, ?)",
            ),
            (
                "SELECT \"a\" FROM \"t\" WHERE (\"a\" = ?::uuid AND b > ?)",
                "SELECT \"a\" FROM \"t\" WHERE \"a\" IN (?, ?) AND b > ?",
            ),
            (
                "SELECT * FROM `t` WHERE a = ? AND b = ? AND (c OR d)",
                "SELECT * FROM `t` WHERE (a, b) IN ((?, ?), (?, ?)) AND (c OR d)",
            ),
            (
                "SELECT count(*) FROM t WHERE owner = ?",
                "SELECT count(*), owner FROM t WHERE owner IN (?, ?) GROUP BY owner",
            ),
            (
                "SELECT lower(a) FROM t WHERE a IN (?)",
                "SELECT lower(a), a FROM t WHERE a IN (?, ?)",
            ),
            (
                "INSERT INTO t (a, b) VALUES (?, now()) RETURNING id",
                "INSERT INTO t (a, b) VALUES (?, now()), (?, now()) RETURNING id",
            ),
            (
                "UPDATE t SET a = ?, b = now() WHERE id = ?",
                "UPDATE t SET a = CASE id WHEN ? THEN ? WHEN ? THEN ? END, b = now() \
                 WHERE id IN (?, ?)",
            ),
        ];
        cases.iter().for_each(|(one, two)| assert_eq!(batched(one).as_deref(), Some(*two)));
    }

    #[test]
    fn there_is_no_rewrite_that_would_change_the_meaning() {
        let deep = format!("SELECT ?{} FROM t WHERE a = ?", "+?".repeat(50_000));
        let cases = [
            "SELECT * FROM t WHERE owner = ? ORDER BY day DESC LIMIT ?",
            "SELECT * FROM t WHERE a = ? OR b = ?",
            "SELECT rank() OVER (ORDER BY b) FROM t WHERE a = ?",
            "SELECT stddev(b) FROM t WHERE a = ?",
            "SELECT * FROM t",
            "INSERT INTO t SELECT * FROM u WHERE a = ?",
            "SELECT * FROM t WHERE a = …",
            &deep,
        ];
        cases.iter().for_each(|text| assert_eq!(batched(text), None, "{text}"));
    }
}
