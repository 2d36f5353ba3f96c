#pragma once

#include <optional>
#include <string>

#include "base/result.h"
#include "hub/hub_name.h"
#include "hub/listing.h"
#include "hub/settings.h"

namespace plumb {

// The questions that we ask a hub about one repository.
class HubApi {
 public:
  HubApi(const Pull& pull, const HubName& name) : pull_(pull), name_(name) {}

  // The commit that the name's revision stands for now. Usually one request.
  Result<std::string> current_commit(bool hurried) const;

  // Fails if the hub is down. If it merely has no listing to give, Listing::gap says why.
  Result<Listing> list(const std::string& commit) const;

  // Nothing if there is no such file.
  Result<std::optional<FileVersion>> describe(const std::string& commit,
                                              const std::string& path) const;

  Url file_url(const std::string& revision, const std::string& path) const;

  // A refusal in the hub's terms: the usual cause is a wrong name or a missing token.
  Finding denied(int http_status, bool gated) const;

 private:
  HttpReply head(const std::string& revision, const std::string& path, bool hurried) const;
  Url api_url(std::string_view topic, const std::string& revision, std::string_view query) const;
  Finding explain(const HttpReply& reply) const;
  Finding explain_no_listing(const HttpReply& reply) const;

  const Pull& pull_;
  const HubName& name_;
};

}  // namespace plumb
