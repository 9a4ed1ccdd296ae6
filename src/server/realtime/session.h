#pragma once

#include <memory>

#include "server/http/exchange.h"

namespace quire::server::realtime {

// One conversation, or one series of transcriptions, for the client that sent this handshake. Throws if that names a
// model which the server lacks, or if there is no memory for another session.
std::shared_ptr<WebSocketSession> make_session(const ExchangePtr& exchange);

}  // namespace quire::server::realtime
