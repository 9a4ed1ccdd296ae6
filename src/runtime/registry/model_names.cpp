#include "runtime/registry/model_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "runtime/openai_model_names.h"

namespace quire::runtime {
namespace {

ListedModels models_of_kind(ListedModels models, ModelKind kind) {
  std::erase_if(models, [kind](const ListedModelPtr& model) { return model->needs.kind != kind; });
  return models;
}

ModelKind usual_kind(const ListedModels& models) {
  const bool has_text = !models_of_kind(models, ModelKind::text).empty();
  return has_text || models.empty() ? ModelKind::text : models.front()->needs.kind;
}

std::string names_of(const ListedModels& models) {
  std::vector<std::string_view> names;
  for (const ListedModelPtr& model : models) names.push_back(model->name());
  return fmt::to_string(fmt::join(names, ", "));
}

}  // namespace

ListedModelPtr model_called(const ListedModels& models, std::string_view name) {
  const auto found = std::ranges::find_if(models, [&](const ListedModelPtr& model) { return model->answers_to(name); });
  return found == models.end() ? nullptr : *found;
}

ListedModelPtr default_model_of(const ListedModels& models, ModelKind kind) {
  const ListedModels fitting = models_of_kind(models, kind);
  const auto named = std::ranges::find_if(fitting, &ListedModel::was_named);
  if (named != fitting.end()) return *named;
  return fitting.size() == 1 ? fitting.front() : nullptr;
}

ListedModelPtr choose_model(const ListedModels& models, std::string_view name, std::optional<ModelKind> kind,
                            std::string_view state) {
  if (ListedModelPtr model = model_called(models, name)) {
    if (!kind || model->needs.kind == kind) return model;
    throw Error(Fault::invalid,
                fmt::format("{} is {} model, and this needs {} model", name, with_article(model->needs.kind),
                            with_article(*kind)),
                "model");
  }
  const std::optional<ModelKind> openai_kind = kind_of_openai_name(name);
  const ModelKind wanted = kind.value_or(openai_kind.value_or(usual_kind(models)));
  const bool asks_for_default = name.empty() || openai_kind.has_value();
  if (ListedModelPtr model = asks_for_default ? default_model_of(models, wanted) : nullptr) return model;

  const ListedModels fitting = models_of_kind(models, wanted);
  std::string message = fmt::format("no {} model is {}", name_of(wanted), state);
  if (!fitting.empty()) {
    const std::string cause = asks_for_default ? "the request must name its model, since none was given with -m"
                                               : fmt::format("the model \"{:.200}\" is not {}", name, state);
    message = fmt::format("{}; the {} models are: {}", cause, name_of(wanted), names_of(fitting));
  }
  throw Error(Fault::not_found, message, "model", "model_not_found");
}

}  // namespace quire::runtime
