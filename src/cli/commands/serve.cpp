#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/log.h"
#include "cli/command.h"
#include "cli/options/default_voice.h"
#include "cli/options/folder_names.h"
#include "cli/options/service_options.h"
#include "cli/options/serving_options.h"
#include "cli/options/tts_options.h"
#include "hub/settings.h"
#include "runtime/service.h"
#include "server/http/local_paths.h"
#include "server/server.h"

namespace quire::cli {
namespace {

// Other lists are parted by commas, so whoever typed one may have meant two keys.
void warn_of_commas(std::string_view option, const std::vector<std::string>& keys) {
  const auto has_comma = [](const std::string& key) { return key.find(',') != std::string::npos; };
  if (std::ranges::none_of(keys, has_comma)) return;
  spdlog::warn("a value of {} holds a comma, and is taken as one key; for several, put each on a line of its own",
               option);
}

// A synthesiser's complaint may name its files.
void hide_voice_folders(const audio::SynthesiserOptions& options) {
  server::hide_folder(options.voice_file ? options.voice_file->parent_path() : options.installed_voices, "voices");
  server::hide_folder(options.dictionary, "dictionary");
}

// A model that fails to load while the server runs may name its files.
void hide_model_folders(const runtime::ServiceOptions& service) {
  server::hide_folder(hub::Settings::from_environment().cache, "the model cache");
  for (const runtime::ModelChoice& model : service.models) {
    std::error_code ignored;
    if (std::filesystem::exists(model.source, ignored)) server::hide_folder(model.source, model.name);
  }
}

Setter origin_into(std::vector<std::string>& origins) {
  return [&origins](const std::string& text) {
    std::string origin = text.ends_with('/') ? text.substr(0, text.size() - 1) : text;
    const std::size_t scheme = origin.find("://");
    if (origin != "*" && (scheme == std::string::npos || origin.find('/', scheme + 3) != std::string::npos)) {
      reject("'{}' is not an origin, such as https://app.example.com:8443, or *", text);
    }
    // A browser leaves out its scheme's own port.
    if (origin.ends_with(origin.starts_with("https:") ? ":443" : ":80")) origin.erase(origin.rfind(':'));
    origins.push_back(origin);
  };
}

// A name is allowed on every port.
Setter host_into(std::vector<std::string>& hosts) {
  return [&hosts](const std::string& text) {
    if (text.find('/') != std::string::npos) reject("'{}' is not a host name, such as proxy.lan", text);
    hosts.push_back(text.substr(0, text.find(':')));
  };
}

class ServeCommand final : public Command {
 public:
  void declare(Options& options) override {
    constexpr int kDay = 86400;
    add_service_options(options, service_);
    add_serving_options(options, service_);
    tts_flags_.declare(options);
    options.value("host", "ADDRESS", "Where to listen (default 127.0.0.1)", text_into(server_.host));
    options.value("port", "N", "Default 8080; 0 takes a free one", integer_into(server_.port, 0, 65535));
    options.value("wyoming-port", "N", "Also serve Home Assistant's protocol there, usually 10300 (default: off)",
                  integer_into(server_.wyoming_port, 0, 65535));
    options.value("wyoming-host", "ADDRESS", "Where that listens (default: as --host)",
                  text_into(server_.wyoming_host));
    options.keys("api-key", "Required of clients on every model route; may be repeated", server_.api_keys);
    options.keys("admin-key", "Required on the admin routes; may be repeated", server_.admin_keys);
    options.flag("allow-unauthenticated", "Listen beyond loopback with no API key, or with --wyoming-port",
                 server_.allow_unauthenticated);
    options.list("allow-origin", "ORIGIN", "A web origin that may call the API, or *; may be repeated",
                 origin_into(server_.allowed_origins));
    options.list("allow-host", "NAME", "A Host that a loopback server with no key answers to; may be repeated",
                 host_into(server_.allowed_hosts));
    options.value("max-queue", "N", "Waiting requests before a 429 (default 256)",
                  integer_into(service_.max_queue, 1, 1'000'000));
    options.value("max-connections", "N", "Default 1024, or fewer under a tight memory limit",
                  integer_into(server_.max_connections, 1, 1'000'000));
    options.value("max-upload", "SIZE", "Largest audio upload (default 1GiB)", size_into(server_.max_upload));
    add_spool_option(options, service_);
    options.value("idle-timeout", "SECONDS", "For a client that neither sends nor reads (default 75)",
                  integer_into(server_.idle_timeout, 1, kDay));
    options.value("shutdown-delay", "SECONDS",
                  "After SIGTERM, time to go on taking requests while not ready (default 0)",
                  integer_into(server_.shutdown_delay, 0, kDay));
    options.value("shutdown-grace", "SECONDS", "Then, time for running requests to finish (default 30)",
                  integer_into(server_.shutdown_grace, 0, kDay));
  }

  int run() override {
    never_wait_for_log_reader();
    const bool takes_defaults = service_.models.empty() && !service_.on_demand;
    complete_service_options(service_, {kDefaultTextModel, kDefaultAsrModel});
    check_serving_options(service_);
    name_folders(service_.models);
    hide_model_folders(service_);
    service_.tenants = server_.api_keys;
    tts_flags_.reserve_in(service_);
    hide_voice_folders(tts_flags_.options().synthesiser);
    tasks::TtsEngine tts(tts_flags_.options());
    server::App app(server_);
    app.tts = &tts;
    server::Server listener(app);
    warn_of_commas("--api-key", server_.api_keys);
    warn_of_commas("--admin-key", server_.admin_keys);
    if (takes_defaults) add_default_voice(service_);
    std::unique_ptr<runtime::Service> service = load_service(service_, {});
    tts.use_voices_of(*service);
    listener.serve(std::move(service));
    return 0;
  }

 private:
  runtime::ServiceOptions service_;
  server::ServerOptions server_;
  TtsFlags tts_flags_;
};

}  // namespace

std::unique_ptr<Command> make_serve_command() { return std::make_unique<ServeCommand>(); }

}  // namespace quire::cli
