// Comparing and quoting tag names.

/** Return the form of `text` in which tags are compared. */
export const getTagKey = (text) =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, "") || text.trim();

/** Return `tag` in the form that a query reads as one term. */
export const quoteTag = (tag) => (/^-|[,;]|\s-/.test(tag) ? `"${tag}"` : tag);
