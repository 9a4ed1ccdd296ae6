#include "cli/options/config_file.h"

#include <toml++/toml.h>

#include <algorithm>
#include <limits>

#include "base/file.h"
#include "cli/options/nearest_name.h"
#include "cli/options/service_options.h"
#include "hub/model_id.h"

namespace quire::cli {
namespace {

// With the ranges of the request fields that they stand in for.
void declare_model_defaults(Options& keys, runtime::ModelDefaults& defaults) {
  keys.value("temperature", {}, {}, number_into(defaults.temperature, 0, 2));
  keys.value("top-p", {}, {}, number_into(defaults.top_p, 0, 1));
  keys.value("top-k", {}, {}, [&defaults](const std::string& text) {
    const std::int64_t count = parse_integer(text, -1, std::numeric_limits<int>::max());
    defaults.top_k = std::max(static_cast<int>(count), 0);  // -1 is another way to say "off"
  });
  keys.value("min-p", {}, {}, number_into(defaults.min_p, 0, 1));
  keys.value("repetition-penalty", {}, {}, number_into(defaults.repetition_penalty, 0.01, 100));
  keys.value("frequency-penalty", {}, {}, number_into(defaults.frequency_penalty, -2, 2));
  keys.value("presence-penalty", {}, {}, number_into(defaults.presence_penalty, -2, 2));
  keys.value("system-prompt", {}, {}, text_into(defaults.system_prompt));
  keys.value("language", {}, {}, text_into(defaults.language));
}

class ConfigReader {
 public:
  explicit ConfigReader(std::filesystem::path path) : path_(std::move(path)) {}

  ConfigFile read(const std::set<std::string>& option_names) && {
    const toml::table root = parse();
    for (const auto& [key, node] : root) {
      const std::string name = known_name(key, option_names);
      if (name == "model" && node.is_array_of_tables()) {
        for (const toml::node& table : *node.as_array()) config_.models.push_back(read_model(*table.as_table()));
      } else if (!config_.settings.emplace(name, read_setting(key, node)).second) {
        fail(Fault::usage, "{}: is set twice", origin_of(key));
      }
    }
    if (config_.settings.contains("model")) config_.sources.push_back(config_.settings.at("model"));
    return std::move(config_);
  }

 private:
  toml::table parse() const {
    try {
      return toml::parse(read_file(path_));
    } catch (const toml::parse_error& error) {
      fail(Fault::usage, "{}:{}: {}", path_.string(), error.source().begin.line, error.description());
    } catch (const Error& error) {
      fail(Fault::usage, "--config: {}", error.what());
    }
  }

  std::string origin_of(const toml::key& key) const {
    return fmt::format("{}:{}: {}", path_.string(), key.source().begin.line, key.str());
  }

  // A key may be written with underscores or, like its flag, with hyphens.
  std::string known_name(const toml::key& key, const std::set<std::string>& names) const {
    std::string name(key.str());
    std::ranges::replace(name, '_', '-');
    if (names.contains(name)) return name;
    std::optional<std::string> nearest = nearest_name(name, names);
    if (!nearest) fail(Fault::usage, "{}: there is no such key here", origin_of(key));
    std::ranges::replace(*nearest, '-', '_');
    fail(Fault::usage, "{}: there is no such key; did you mean {}?", origin_of(key), *nearest);
  }

  Setting read_setting(const toml::key& key, const toml::node& node) const {
    Setting setting{{}, origin_of(key)};
    const auto add = [&](const toml::node& value) {
      if (value.is_string()) return setting.values.push_back(value.as_string()->get());
      if (value.is_integer()) return setting.values.push_back(std::to_string(value.as_integer()->get()));
      if (value.is_floating_point())
        return setting.values.push_back(fmt::format("{}", value.as_floating_point()->get()));
      if (value.is_boolean()) return setting.values.push_back(value.as_boolean()->get() ? "true" : "false");
      fail(Fault::usage, "{}: takes text, a number, true or false{}", setting.origin,
           key == "model" ? "; a model's table is written [[model]]" : "");
    };
    if (node.is_array()) {
      for (const toml::node& value : *node.as_array()) add(value);
    } else {
      add(node);
    }
    return setting;
  }

  runtime::ModelChoice read_model(const toml::table& table) {
    runtime::ModelChoice model;
    Options keys;
    keys.value("source", {}, {}, text_into(model.source));
    const auto named = [this](const std::string& text) {
      if (text.empty()) reject("a model's name cannot be empty");
      if (!model_names_.insert(text).second) reject("'{}' is already a model's name or alias", text);
      return text;
    };
    keys.value("name", {}, {}, [&](const std::string& text) { model.name = named(text); });
    keys.list("aliases", {}, {}, [&](const std::string& text) { model.aliases.push_back(named(text)); });
    keys.value("kv-cache-mode", {}, {}, kv_mode_into(model.kv_mode));
    keys.value("precision", {}, {}, precision_into(model.precision));
    keys.value("pinned", {}, {}, [&](const std::string& text) { model.pinned = parse_boolean(text); });
    keys.value("draft", {}, {}, text_into(model.draft));
    keys.value("context", {}, {}, integer_into(model.context, 2, std::numeric_limits<int>::max()));
    declare_model_defaults(keys, model.defaults);
    std::set<std::string> names;
    for (const Option& option : keys.all()) names.insert(option.name);
    for (const auto& [key, node] : table) {
      const std::string name = known_name(key, names);
      if (!model.origins.emplace(name, origin_of(key)).second) fail(Fault::usage, "{}: is set twice", origin_of(key));
      apply_setting(*keys.flag_named(name), read_setting(key, node));
      if (key == "source") config_.sources.push_back(read_setting(key, node));
    }
    const std::string origin = fmt::format("{}:{}: [[model]]", path_.string(), table.source().begin.line);
    if (model.source.empty()) fail(Fault::usage, "{} needs a source", origin);
    if (model.name.empty() && !model_names_.insert(model.source).second) {
      fail(Fault::usage, "{} needs a name, since '{}' is taken", origin, model.source);
    }
    if (model.name.empty()) model.name = model.source;
    return model;
  }

  std::filesystem::path path_;
  ConfigFile config_;
  std::set<std::string> model_names_;
};

}  // namespace

ConfigFile read_config_file(const std::filesystem::path& path, const std::set<std::string>& option_names) {
  return ConfigReader(path).read(option_names);
}

void check_sources(const ConfigFile& config) {
  const Setter check = [](const std::string& text) {
    std::error_code ignored;
    const std::string source = parse_model_choice(text).source;
    if (!std::filesystem::exists(source, ignored)) hub::ModelId::parse(source);
  };
  for (const Setting& setting : config.sources) apply_setting({.kind = Option::Kind::list, .setter = check}, setting);
}

}  // namespace quire::cli
