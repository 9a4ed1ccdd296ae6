import { tabStorage } from "../ui/storage.js";

// `kind` is "api" or "admin". Keys last until the tab closes.
export const storedKey = (kind) => tabStorage.get(`${kind}-key`) ?? "";
export const storeKey = (kind, key) => tabStorage.set(`${kind}-key`, key.trim());

export const authorization = (key) => (key ? { authorization: `Bearer ${key}` } : {});
