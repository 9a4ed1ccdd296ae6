#include <spdlog/spdlog.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "cli/io/models_in_use.h"
#include "cli/io/report_json.h"
#include "cli/io/terminal.h"
#include "hub/downloads.h"
#include "runtime/memory/model_needs.h"

namespace quire::cli {
namespace {

struct DownloadRow {
  hub::Download download;
  std::optional<std::string> kind;
  std::optional<std::string> refusal;  // why quire does not run it
  std::optional<bool> loaded;          // both are empty with no server
  std::optional<bool> pinned;
};

// An error starts with the file at fault, whose model the row already names.
std::string without_origin(const std::string& message, const std::string& source) {
  const std::string repository = source.substr(0, source.find_first_of(":@"));
  const std::size_t end = message.find(": ");
  return message.starts_with(repository) && end < message.find(' ') ? message.substr(end + 2) : message;
}

DownloadRow examine_download(const hub::Download& download) {
  if (!download.is_whole) return {.download = download, .refusal = download.shortfall};
  try {
    const hub::OfflineScope offline;
    const runtime::ModelChoice choice{download.source, download.source};
    const runtime::ModelNeeds needs = runtime::needs_of(runtime::read_model_outline(download.source), choice, {});
    return {.download = download, .kind = std::string(name_of(needs.kind))};
  } catch (const std::exception& error) {
    return {.download = download, .refusal = without_origin(error.what(), download.source)};
  }
}

void mark_loaded(std::vector<DownloadRow>& rows, const std::vector<ModelInUse>& models) {
  for (DownloadRow& row : rows) {
    const auto model = std::ranges::find(models, std::optional(row.download.path), &ModelInUse::cached_path);
    row.loaded = model != models.end();
    row.pinned = model != models.end() && model->pinned;
  }
}

std::string downloads_as_json(const std::vector<DownloadRow>& rows) {
  nlohmann::ordered_json models = nlohmann::ordered_json::array();
  for (const DownloadRow& row : rows) {
    models.push_back({{"source", row.download.source},
                      {"path", row.download.path.native()},
                      {"bytes", row.download.bytes},
                      {"whole", row.download.is_whole},
                      {"kind", or_null(row.kind)},
                      {"reason", or_null(row.refusal)},
                      {"loaded", or_null(row.loaded)},
                      {"pinned", or_null(row.pinned)}});
  }
  const nlohmann::ordered_json report{{"models", models}};
  return report.dump(2, ' ', /*ensure_ascii=*/true, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

// The whole reason is in the JSON, and `quire inspect` gives it too.
std::string short_reason(const std::string& reason) {
  constexpr std::size_t kMostBytes = 72;
  std::string clause = reason.substr(0, reason.find("; "));
  if (clause.size() > kMostBytes) {
    clause.resize(std::min(clause.rfind(' ', kMostBytes), kMostBytes));
    clause += "...";
  }
  return printable(clause);
}

const char* state_on_server(const DownloadRow& row) {
  if (row.pinned.value_or(false)) return "pinned";
  return row.loaded.value_or(false) ? "loaded" : "-";
}

std::string downloads_as_table(const std::vector<DownloadRow>& rows) {
  std::size_t width = std::string_view("MODEL").size();
  for (const DownloadRow& row : rows) width = std::max(width, row.download.source.size());
  const bool has_server = rows.front().loaded.has_value();
  const auto line = [&](std::string_view model, std::string_view size, std::string_view state, std::string_view runs) {
    return fmt::format("{:<{}}  {:>10}  {}{}\n", model, width, size, has_server ? fmt::format("{:<8}", state) : "",
                       runs);
  };
  std::string table = line("MODEL", "SIZE", "SERVER", "RUNS AS");
  for (const DownloadRow& row : rows) {
    const std::string runs = row.kind ? *row.kind : fmt::format("no: {}", short_reason(row.refusal.value_or("")));
    table += line(row.download.source, format_bytes(row.download.bytes), state_on_server(row), runs);
  }
  return table;
}

void print_download_names() {
  for (const hub::Download& download : hub::downloads()) {
    if (download.is_whole) fmt::print("{}\n", printable(download.source));
  }
}

class ListCommand final : public Command {
 public:
  Guide guide() const override {
    return {.name = "list",
            .summary = "Show the downloaded models",
            .description =
                "Each model in the Hugging Face cache is shown as -m takes it, with its size, and its kind or why "
                "quire does not run it. If a server is up, the list also says which are loaded or pinned. The hub is "
                "never asked.",
            .examples = {{"Show the models", "quire list"}}};
  }

  void declare(Options& options) override {
    options.flag("json", "Print the list as JSON, with each model's path and the whole reason why one does not run.",
                 json_);
    options.flag(
        "names",
        "Print only the names of the whole downloads, one on each line. No model is examined, and no server is asked.",
        only_names_);
    server_.declare_api_key(options);
    server_.declare(options);
  }

  int run() override {
    if (only_names_ && json_) fail(Fault::usage, "--names cannot be used with --json");
    if (only_names_) {
      print_download_names();
      return 0;
    }
    std::vector<DownloadRow> rows;
    std::ranges::transform(hub::downloads(), std::back_inserter(rows), examine_download);
    try {
      if (const auto models = ask_loaded_models(server_)) mark_loaded(rows, *models);
    } catch (const Error& error) {
      spdlog::warn("{}", error.what());
    }
    if (json_) {
      fmt::print("{}", downloads_as_json(rows));
    } else if (rows.empty()) {
      fmt::print("There are no models in {}. `quire pull MODEL` downloads one.\n",
                 printable(hub::Settings::from_environment().cache.native()));
    } else {
      fmt::print("{}", downloads_as_table(rows));
    }
    return 0;
  }

 private:
  ServerClient server_;
  bool json_ = false;
  bool only_names_ = false;
};

}  // namespace

std::unique_ptr<Command> make_list_command() { return std::make_unique<ListCommand>(); }

}  // namespace quire::cli
