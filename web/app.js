import { catalog, refreshCatalogQuietly } from "./api/models.js";
import "./chat/chat.js";
import { attach } from "./chat/composer.js";
import "./operator/operator.js";
import "./talk/talk.js";
import { transcribeFiles } from "./transcribe/transcribe.js";
import { onFilesDropped } from "./ui/files.js";
import { drawIcons } from "./ui/icons.js";
import { watchServer } from "./ui/status.js";
import { followAddress, onTabChange, openTab, selectTab } from "./ui/tabs.js";

onFilesDropped((files) => {
  if (openTab() === "chat") return attach(files);
  selectTab("transcribe");
  transcribeFiles(files);
});

// A model may have been downloaded or unloaded while the user was elsewhere.
const refreshModels = () => catalog.known && refreshCatalogQuietly();
onTabChange(refreshModels);
addEventListener("focus", refreshModels);

drawIcons();
followAddress();
watchServer();
