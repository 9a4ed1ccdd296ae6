#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <iostream>
#include <set>

#include "base/ascii.h"
#include "cli/command.h"
#include "cli/io/models_in_use.h"
#include "cli/io/terminal.h"
#include "hub/downloads.h"
#include "hub/gguf_names.h"
#include "hub/model_id.h"
#include "hub/removal.h"
#include "hub/settings.h"
#include "runtime/packed_weights.h"

namespace quire::cli {
namespace {

using PathList = std::vector<std::filesystem::path>;

// One MODEL of the command line.
struct ModelToRemove {
  std::string source;
  bool is_in_cache = false;  // else it is the user's own, or was, and only its packed weights go
  PathList paths;            // what it names, as it lies in the cache
  PathList real_paths;       // those, and where their links lead: the loader and /proc know only such paths

  // A repository's folder holds its snapshots, whereas a folder of the user's may hold other models.
  bool is_origin_of_packed(const std::filesystem::path& model) const {
    return is_in_cache ? holds(real_paths, model) : std::ranges::count(real_paths, model) > 0;
  }

  static bool holds(const PathList& folders, const std::filesystem::path& path) {
    return std::ranges::any_of(folders, [&](const auto& folder) { return hub::lies_within(path, folder); });
  }
};

// With no links, and no slash at its end.
std::filesystem::path real_path_of(const std::filesystem::path& path) {
  std::error_code loops;
  const std::filesystem::path real = weakly_canonical(absolute(path), loops);
  if (loops) return path;
  return real.has_filename() ? real : real.parent_path();
}

bool is_hub_id(const std::string& source) {
  std::error_code ignored;
  if (std::filesystem::exists(source, ignored)) return false;
  try {
    hub::ModelId::parse(source);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// -m takes the best fit for a loose tag, which is too much of a guess to delete by.
void refuse_loose_tag(const std::string& source) {
  const hub::ModelId id = hub::ModelId::parse(source);
  if (id.tag.empty()) return;
  std::vector<std::string> listed;
  for (const hub::Download& download : hub::downloads()) {
    if (!download.source.starts_with(id.repository + ":")) continue;
    if (lower_case(hub::ModelId::parse(download.source).tag) == lower_case(id.tag)) return;
    listed.push_back(printable(download.source));
  }
  if (!listed.empty()) fail(Fault::not_found, "{} is not in the cache, which has {}", source, fmt::join(listed, ", "));
}

ModelToRemove find_model_to_remove(const std::string& source, hub::Removal& removal) {
  if (source.empty()) fail(Fault::usage, "a MODEL cannot be empty");
  ModelToRemove model{.source = source};
  if (is_hub_id(source)) {
    refuse_loose_tag(source);
    model.paths = removal.add(source);
  }
  model.is_in_cache = !model.paths.empty();
  model.real_paths = model.paths;
  for (const std::filesystem::path& path : model.paths) {
    std::ranges::move(hub::link_targets_within(path), std::back_inserter(model.real_paths));
  }
  if (!model.is_in_cache) model.real_paths = {real_path_of(hub::gguf_parts_of(source).front())};
  return model;
}

void refuse_if_served(const ModelToRemove& model, const std::vector<ModelInUse>& served) {
  for (const ModelInUse& loaded : served) {
    // The last part stays as it is, since two snapshots may link to one blob.
    const auto& path = loaded.cached_path;
    if (path && ModelToRemove::holds(model.paths, real_path_of(path->parent_path()) / path->filename())) {
      reject("the server has {} loaded: unload it or stop the server first", loaded.name);
    }
  }
}

void refuse_if_open(const ModelToRemove& model, const std::vector<FileInUse>& open_files) {
  for (const FileInUse& file : open_files) {
    if (!ModelToRemove::holds(model.real_paths, file.path)) continue;
    reject("the quire process {} has {} loaded: unload it or stop that process first", file.process, model.source);
  }
}

void print_removal(const PathList& paths) {
  Bytes total = 0;
  for (const std::filesystem::path& path : paths) {
    const Bytes bytes = hub::bytes_within(path);
    fmt::print("{:>10}  {}{}\n", format_bytes(bytes), printable(path.native()), is_symlink(path) ? " (a link)" : "");
    total += bytes;
  }
  fmt::print("{:>10}  in all\n", format_bytes(total));
  // A repository or a snapshot may hold more models than the one that was meant.
  for (const hub::Download& download : hub::downloads()) {
    if (ModelToRemove::holds(paths, real_path_of(download.path.parent_path()) / download.path.filename()))
      fmt::print("This removes the model {}\n", printable(download.source));
  }
  std::fflush(stdout);
}

bool user_agrees() {
  if (isatty(STDIN_FILENO) == 0)
    fail(Fault::usage, "nothing was removed: there is no terminal to ask on, so give --yes");
  fmt::print(stderr, "Other tools may share the Hugging Face cache. Remove these? [y/N] ");
  std::string line;
  std::getline(std::cin, line);
  const std::string answer = lower_case(trim(line));
  return answer == "y" || answer == "yes";
}

class RmCommand final : public Command {
 public:
  Guide guide() const override {
    return {.name = "rm",
            .summary = "Remove downloaded models and their packed weights",
            .description =
                "It shows what will go and asks first, since other tools share the Hugging Face cache. It refuses a "
                "model that a quire process has loaded. If one model is refused, none is removed.",
            .examples = {{"Remove a model", "quire rm openai/whisper-tiny"}}};
  }

  void declare(Options& options) override {
    options
        .arguments("MODEL",
                   "The models to remove. OWNER/NAME is the whole repository, @REVISION one snapshot of it, and :TAG "
                   "one GGUF model or voice. Of a folder or a file of your own, only the packed weights go.",
                   append_to(sources_))
        .required = true;
    options.flag("yes", "Do not ask first. This is needed where there is no terminal.", yes_).letter = 'y';
    server_.declare_api_key(options);
    server_.declare(options);
  }

  int run() override {
    const PathList paths = plan();
    print_removal(paths);
    if (!yes_) {
      if (!user_agrees()) reject("nothing was removed");
      // The question may have waited for long.
      if (plan() != paths) reject("the cache has changed meanwhile, so nothing was removed");
    }
    for (const std::filesystem::path& path : paths) {
      std::error_code error;
      remove_all(path, error);
      if (error) fail(Fault::internal, "cannot remove {}: {}", path.native(), error.message());
    }
    fmt::print("Removed.\n");
    return 0;
  }

 private:
  // All that would go. One model that cannot be removed stops them all.
  PathList plan() const {
    const hub::Settings settings = hub::Settings::from_environment();
    const std::vector<ModelInUse> served = ask_loaded_models(server_).value_or(std::vector<ModelInUse>());
    const std::vector<FileInUse> open_files = files_open_in_quire();
    hub::Removal removal;
    std::set<std::filesystem::path> all_packed;
    for (const std::string& source : sources_) {
      const ModelToRemove model = find_model_to_remove(source, removal);
      const PathList packed = runtime::packed_weights_of(settings.user_caches / "quire",
                                                         std::bind_front(&ModelToRemove::is_origin_of_packed, &model));
      if (!model.is_in_cache && packed.empty()) {
        if (is_hub_id(source)) fail(Fault::not_found, "{} is not in the cache at {}", source, settings.cache.native());
        fail(Fault::not_found, "{} has no packed weights, and a folder or a file of your own is never removed", source);
      }
      refuse_if_served(model, served);
      refuse_if_open(model, open_files);
      all_packed.insert(packed.begin(), packed.end());
    }
    PathList paths = removal.paths();
    paths.insert(paths.end(), all_packed.begin(), all_packed.end());
    return paths;
  }

  std::vector<std::string> sources_;
  ServerClient server_;
  bool yes_ = false;
};

}  // namespace

std::unique_ptr<Command> make_rm_command() { return std::make_unique<RmCommand>(); }

}  // namespace quire::cli
