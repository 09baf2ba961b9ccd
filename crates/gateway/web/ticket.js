// Runs on a preview's own host. It trades the ticket in the fragment for that host's cookie, and goes on to the app.

/** @returns {Promise<string>} the path to go on to */
async function redeem() {
  const reply = await fetch("ticket", { method: "POST", body: location.hash.slice(1) });
  if (!reply.ok) return "/__labyard/not-open.html";
  const path = await reply.text();
  // A browser that refuses a cookie does not say so.
  return (await fetch("cookie")).ok ? path : "/__labyard/cookie-refused.html";
}

// With the origin before it, a path such as //example.com stays a path.
location.replace(location.origin + (await redeem().catch(() => "/__labyard/not-open.html")));

export {};
