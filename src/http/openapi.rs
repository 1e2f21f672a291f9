//! The OpenAPI document, from the same definitions as the routes.

use axum::http::Method;
use serde_json::{Value, json};

use super::rest::{self, IDEMPOTENCY_KEY, Route};
use crate::daemon::tools::Kind;

pub fn document() -> Value {
    let mut paths = json!({
        "/events": {"get": {
            "operationId": "events", "summary": "The sessions and runs, as a server-sent event whenever they change.",
            "responses": {"200": {"description": "An endless stream", "content": {"text/event-stream": {}}}},
        }},
    });
    for route in rest::all() {
        paths[&route.path][route.method.as_str().to_lowercase()] = operation(&route);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "ptyard", "version": env!("CARGO_PKG_VERSION"), "description": env!("CARGO_PKG_DESCRIPTION")},
        "servers": [{"url": rest::PREFIX}],
        "security": [{"token": []}],
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "paths": paths,
    })
}

fn operation(Route { tool, method, path, key }: &Route) -> Value {
    let mut body = Value::Object((tool.schema)());
    let in_path = path.split(['{', '}']).nth(1);
    if let Some(name) = in_path {
        body["properties"].as_object_mut().map(|properties| properties.shift_remove(name));
        body.get_mut("required")
            .and_then(Value::as_array_mut)
            .into_iter()
            .for_each(|required| required.retain(|other| other != name));
    }
    let parameter = |name: &str, place: &str| json!({"name": name, "in": place, "required": place == "path", "schema": {"type": "string", "minLength": 1}});
    let parameters = in_path
        .map(|name| parameter(name, "path"))
        .into_iter()
        .chain(key.map(|_| parameter(IDEMPOTENCY_KEY, "header")));
    let response = |description: &str, schema: Value| json!({"description": description, "content": {"application/json": {"schema": schema}}});
    let (result, text) = (json!({"type": "object"}), json!({"type": "string"}));
    let error = json!({"type": "object", "required": ["error"], "properties": {"error": {
        "type": "object", "required": ["code", "message"], "properties": {"code": text, "message": text},
    }}});
    let mut operation = json!({
        "operationId": if tool.kind == Kind::Launch { "agent" } else { tool.name },
        "summary": tool.description,
        "parameters": parameters.collect::<Value>(),
        "responses": {
            "200": response("The result", result.clone()),
            "202": response("The work has not ended, or needs input", result),
            "default": response("An error: nothing was typed", error),
        },
    });
    if method == Method::POST {
        operation["requestBody"] = json!({"content": {"application/json": {"schema": body}}});
    }
    operation
}
