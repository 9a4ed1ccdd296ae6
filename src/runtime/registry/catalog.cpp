#include "runtime/registry/catalog.h"

#include <boost/algorithm/string/erase.hpp>
#include <set>
#include <utility>

#include "base/error.h"
#include "hub/downloads.h"
#include "hub/settings.h"
#include "runtime/memory/model_needs.h"

namespace quire::runtime {
namespace {

// Clients are told why a download cannot run, but not where it lies.
std::string without_cache_path(const std::string& message) {
  return boost::erase_all_copy(message, (hub::Settings::from_environment().cache / "").native());
}

}  // namespace

ModelCatalog::ModelCatalog(const ServiceOptions& options) : options_(options) {
  for (ModelNeeds& needs : needs_of_all(options)) {
    const int index = static_cast<int>(models_.size());
    models_.push_back(std::make_shared<ListedModel>(
        ListedModel{.index = index, .choice = options.models[index], .needs = std::move(needs), .was_named = true}));
  }
}

ListedModels ModelCatalog::list() const {
  const std::scoped_lock lock(mutex_);
  ListedModels listed(models_.begin(), models_.begin() + std::ssize(options_.models));
  for (const auto& [source, found] : found_) {
    if (found.bytes && found.index && !found.refusal) listed.push_back(models_[*found.index]);
  }
  return listed;
}

ListedModelPtr ModelCatalog::at(int index) const {
  const std::scoped_lock lock(mutex_);
  return models_.at(index);
}

ModelNeeds ModelCatalog::needs_on_disk(const ModelChoice& choice) const {
  const hub::OfflineScope offline;
  return needs_of(read_model_outline(choice.source), choice, options_);
}

void ModelCatalog::examine(const std::string& source, Bytes bytes) {
  const ModelChoice choice{.name = source, .source = source};
  std::optional<ModelNeeds> needs;
  std::optional<std::string> refusal;
  try {
    needs = needs_on_disk(choice);
  } catch (const std::exception& exception) {
    refusal = without_cache_path(exception.what());
  }
  const std::scoped_lock lock(mutex_);
  Found& found = found_[source];
  found.bytes = bytes;
  found.refusal = refusal;
  if (!needs) return;
  // Whoever has a number relies on its kind, so a model of another kind gets another.
  if (found.index && models_[*found.index]->needs.kind != needs->kind) found.index.reset();
  const int index = found.index.value_or(static_cast<int>(models_.size()));
  found.index = index;
  models_.resize(std::max<std::size_t>(models_.size(), index + 1));
  models_[index] = std::make_shared<ListedModel>(ListedModel{.index = index, .choice = choice, .needs = *needs});
}

void ModelCatalog::rescan() {
  const std::scoped_lock scanning(scan_mutex_);
  std::set<std::string> seen;
  for (const hub::Download& download : hub::downloads()) {
    // A model that the options name is served under that name alone, so that it is never loaded twice.
    const bool was_named = std::ranges::any_of(options_.models, [&](const ModelChoice& model) {
      return model.source == download.source || model.name == download.source;
    });
    if (!download.is_whole || was_named) continue;
    seen.insert(download.source);
    const auto known = found_.find(download.source);
    if (known == found_.end() || known->second.bytes != download.bytes) examine(download.source, download.bytes);
  }
  const std::scoped_lock lock(mutex_);
  for (auto& [source, found] : found_) {
    if (!seen.contains(source)) found.bytes.reset();
  }
}

void ModelCatalog::check_can_run(std::string_view name) {
  const std::scoped_lock scanning(scan_mutex_);
  const auto found = found_.find(name);
  const std::optional<Bytes> bytes = found == found_.end() ? std::nullopt : found->second.bytes;
  if (!bytes) return;
  // It may have been mended in a way that leaves its size the same.
  if (found->second.refusal) examine(found->first, *bytes);
  if (const std::optional<std::string>& refusal = found->second.refusal)
    throw Error(Fault::invalid, fmt::format("quire cannot run {}: {}", name, *refusal), "model");
}

ListedModelPtr ModelCatalog::reread(int index) {
  ListedModel model = *at(index);
  if (!model.was_named) rescan();
  const std::scoped_lock scanning(scan_mutex_);
  if (!model.was_named && !found_.at(model.name()).bytes) {
    throw Error(Fault::not_found, fmt::format("the model \"{}\" is no longer downloaded", model.name()), "model",
                "model_not_found");
  }
  const ModelKind kind = std::exchange(model.needs, needs_on_disk(model.choice)).kind;
  if (model.needs.kind != kind) reject("its files are now those of {} model", with_article(model.needs.kind));
  const std::scoped_lock lock(mutex_);
  models_[index] = std::make_shared<ListedModel>(std::move(model));
  return models_[index];
}

}  // namespace quire::runtime
