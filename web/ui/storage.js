// Small values that may be lost without harm. Where the browser refuses storage, they last until the page closes.
function forgivingStorage(name) {
  const refused = new Map();
  return {
    get(key) {
      try {
        return refused.get(key) ?? JSON.parse(window[name].getItem(`quire.${key}`));
      } catch {
        return null;
      }
    },
    // Returns whether the browser kept it.
    set(key, value) {
      try {
        window[name].setItem(`quire.${key}`, JSON.stringify(value));
        refused.delete(key);
        return true;
      } catch {
        refused.set(key, value);
        return false;
      }
    },
  };
}

export const preferences = forgivingStorage("localStorage");
export const tabStorage = forgivingStorage("sessionStorage");
