//! Use this through `spanscope`, with its `macros` feature.

use proc_macro::TokenStream;
use quote::ToTokens;
use syn::{
    Attribute, Expr, ImplItem, ImplItemFn, Item, ItemImpl, Signature, Stmt, Type,
    parse_macro_input, parse_quote, parse_quote_spanned,
};

/// Gives every function of an `impl` block or an inline module a DEBUG span without fields. Async
/// functions also get what `scheduled` gives: the lines at which they await are sampled.
///
/// Functions that are `const`, or have `#[instrument]` or `#[inline]`, are left as they are. The
/// crate must depend on `tracing`.
#[proc_macro_attribute]
pub fn instrument_all(arguments: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(arguments as syn::parse::Nothing);
    let mut item = parse_macro_input!(item as Item);
    if !matches!(&item, Item::Impl(_) | Item::Mod(syn::ItemMod { content: Some(_), .. })) {
        let message = "`instrument_all` goes on an `impl` block or on a module with a body";
        return syn::Error::new_spanned(item, message).into_compile_error().into();
    }
    instrument_item(&mut item);
    item.into_token_stream().into()
}

/// Wraps an async function's body in `scheduled`, and leaves any other as it is. It runs after
/// `#[instrument]`, which has by then tied the body's type to the function's return type.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn schedule_body(_: TokenStream, item: TokenStream) -> TokenStream {
    let mut function = parse_macro_input!(item as ImplItemFn);
    let body = &mut function.block;
    if function.sig.asyncness.is_some() {
        *body = parse_quote!({ ::spanscope::scheduled(async move #body).await });
    } else if let Some(future) = body.stmts.last_mut().and_then(boxed_future) {
        *future = parse_quote!(::spanscope::scheduled(#future));
    }
    function.into_token_stream().into()
}

/// The block in `Box::pin(async move { … })`, which is what `#[async_trait]` makes of a body.
fn boxed_future(last: &mut Stmt) -> Option<&mut Expr> {
    let Stmt::Expr(Expr::Call(call), None) = last else { return None };
    let Expr::Path(callee) = &*call.func else { return None };
    let names = callee.path.segments.iter().rev().map(|segment| segment.ident.to_string());
    let is_box_pin = names.take(2).eq(["pin", "Box"]);
    call.args.first_mut().filter(|future| is_box_pin && matches!(future, Expr::Async(_)))
}

fn instrument_item(item: &mut Item) {
    match item {
        Item::Fn(function) => instrument(&mut function.attrs, &function.sig, ""),
        Item::Impl(block) => instrument_impl(block),
        Item::Mod(module) => {
            module.content.iter_mut().flat_map(|(_, items)| items).for_each(instrument_item)
        }
        _ => {}
    }
}

fn instrument_impl(block: &mut ItemImpl) {
    let owner = match &*block.self_ty {
        Type::Path(it) => it.path.segments.last().map(|last| format!("{}::", last.ident)),
        _ => None,
    };
    for item in &mut block.items {
        if let ImplItem::Fn(method) = item {
            instrument(&mut method.attrs, &method.sig, owner.as_deref().unwrap_or_default());
        }
    }
}

fn instrument(attributes: &mut Vec<Attribute>, signature: &Signature, owner: &str) {
    let names = attributes.iter().filter_map(|attribute| attribute.path().segments.last());
    let is_exempt =
        names.into_iter().any(|last| last.ident == "instrument" || last.ident == "inline");
    if signature.constness.is_none() && !is_exempt {
        let name = format!("{owner}{}", signature.ident);
        // With the function's own span, the attribute reports the function's line.
        attributes.push(parse_quote_spanned! {signature.ident.span()=>
            #[::tracing::instrument(name = #name, level = "debug", skip_all)]
        });
        attributes.push(parse_quote!(#[::spanscope::schedule_body]));
    }
}
