#pragma once

#include <optional>
#include <string_view>

#include "runtime/registry/listed_model.h"

// What the name in a request means.
namespace quire::runtime {

// By its name or an alias. Null if there is none.
ListedModelPtr model_called(const ListedModels& models, std::string_view name);

// For a request that names no model: the first of the kind that the options name, or else the only one. A choice among
// downloads could change from one day to the next, so there is none. Null without one.
ListedModelPtr default_model_of(const ListedModels& models, ModelKind kind);

// Either of those: an empty name, or one of OpenAI's, asks for the default. With no kind, the default is a
// text model if there is one. Throws `not_found` or `invalid`. `state` is what the models are, such as "loaded".
ListedModelPtr choose_model(const ListedModels& models, std::string_view name, std::optional<ModelKind> kind,
                            std::string_view state);

}  // namespace quire::runtime
